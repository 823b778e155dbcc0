<mujoco model="tabletop">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <visual>
    <headlight ambient=".5 .5 .5" diffuse=".25 .25 .25" specular="0 0 0"/>
    <quality shadowsize="1024" numslices="14" numstacks="6" numquads="1"/>
    <map shadowclip=".6"/>
  </visual>
  <statistic extent="1" center=".2 0 0"/>
  <default>
    <default class="arm">
      <joint damping="1" armature=".02"/>
      <geom contype="0" conaffinity="0" density="300" rgba=".93 .93 .95 1"/>
      <position kp="60" kv="1.5" forcerange="-3 3"/>
      <default class="hub"><geom type="cylinder" zaxis="0 1 0" rgba=".2 .21 .24 1"/></default>
    </default>
    <default class="block"><geom type="box" size=".028 .028 .02" mass=".03"/></default>
  </default>
  <worldbody>
    <light directional="true" pos=".4 -.3 1" dir="-.25 .35 -1" diffuse=".4 .4 .4" specular="0 0 0"/>
    <camera name="front" pos=".69 0 .6" xyaxes="0 1 0 -.76 0 .65" fovy="42"/>
    <camera name="spectator" pos=".68 -.39 .56" xyaxes=".6 .8 0 -.47 .353 .809" fovy="48"/>
    <geom name="table" type="plane" size="4 4 4" rgba=".6 .56 .52 1"/>
    <geom class="arm" type="cylinder" size=".055 .015" pos="0 0 .015" rgba=".2 .21 .24 1"/>
    <body childclass="arm" pos="0 0 .12" gravcomp="1">
      <joint name="base" axis="0 0 1" range="-1.3 1.3"/>
      <geom type="cylinder" size=".036 .045" pos="0 0 -.045"/>
      <geom class="hub" size=".032 .04"/>
      <body gravcomp="1">
        <joint name="shoulder" axis="0 -1 0" range="0 2.2"/>
        <geom type="capsule" size=".02" fromto="0 0 0 .22 0 0"/>
        <body pos=".22 0 0" gravcomp="1">
          <joint name="elbow" axis="0 -1 0" range="-2.7 0"/>
          <geom class="hub" size=".026 .028"/>
          <geom type="capsule" size=".015" fromto="0 0 0 .22 0 0"/>
          <body name="cup" pos=".22 0 0" gravcomp="1">
            <joint name="wrist" axis="0 -1 0" damping=".01"/>
            <geom class="hub" size=".018 .02"/>
            <geom type="cylinder" size=".008" fromto="0 0 0 0 0 -.06"/>
            <geom type="cylinder" size=".018 .005" pos="0 0 -.065" rgba=".2 .21 .24 1"/>
            <!-- A box touches a block at several points, and so holds it level. -->
            <geom name="cup" type="box" size=".014 .014 .005" pos="0 0 -.065" group="3" contype="1" margin=".004" gap=".004"/>
          </body>
        </body>
      </body>
    </body>
    <body name="red"><freejoint name="red"/><geom name="red" class="block" rgba=".95 .13 .12 1"/></body>
    <body name="green"><freejoint name="green"/><geom name="green" class="block" rgba=".1 .8 .2 1"/></body>
    <body name="blue"><freejoint name="blue"/><geom name="blue" class="block" rgba=".12 .3 1 1"/></body>
  </worldbody>
  <!-- As on a palletising robot, a linkage keeps the cup pointing down. -->
  <tendon>
    <fixed name="linkage">
      <joint joint="shoulder" coef="1"/><joint joint="elbow" coef="1"/><joint joint="wrist" coef="1"/>
    </fixed>
  </tendon>
  <equality><tendon tendon1="linkage" solref=".01 1"/></equality>
  <actuator>
    <position class="arm" joint="base"/>
    <position class="arm" joint="shoulder"/>
    <position class="arm" joint="elbow"/>
    <adhesion body="cup" ctrlrange="0 1" gain="6"/>
  </actuator>
</mujoco>
