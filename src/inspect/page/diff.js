// The page of `sinew diff`: each tensor's error, along the network.
const TENSORS = DATA.diff.tensors;
const STATUS_COLOURS = {good: "#3b82f6", drift: "#b87400", bad: "#d43d3d"};
const PLOT = {height: 320, left: 56, lowest: -9, highest: 1};
const plot = element("canvas", {id: "errors"});
const readout = element("div", {className: "readout"});
const xOf = (i, width) => PLOT.left + 8 + (width - PLOT.left - 16) * i / Math.max(1, TENSORS.length - 1);

/** Exact tensors are drawn at the bottom, and those whose error cannot be measured at the top. */
function yOf(error) {
  const power = Math.max(PLOT.lowest, Math.min(PLOT.highest, Math.log10(error ?? Infinity)));
  return 24 + (PLOT.height - 36) * (PLOT.highest - power) / (PLOT.highest - PLOT.lowest);
}

function drawErrors() {
  const [pen, width] = surface(plot, PLOT.height);
  for (let power = PLOT.lowest; power <= PLOT.highest; ++power) {
    pen.fillStyle = INK();
    pen.fillText(power == PLOT.lowest ? "exact" : `1e${power}`, 8, yOf(10 ** power));
    pen.fillStyle = "#8883";
    pen.fillRect(PLOT.left, yOf(10 ** power), width, 1);
  }
  const {first_divergence: name, step, rank} = DATA.diff;
  const first = TENSORS.findIndex(row => row.name == name && row.step == step && row.rank == rank);
  if (first >= 0) {
    const x = xOf(first, width);
    Object.assign(pen, {fillStyle: STATUS_COLOURS.bad, textAlign: x > width / 2 ? "right" : "left"}).fillRect(x, 0, 1, PLOT.height);
    pen.fillText(`  ${name}  `, x, 8);
  }
  const size = TENSORS.length > 2000 ? 2 : 4;
  TENSORS.forEach((row, i) => {
    pen.fillStyle = STATUS_COLOURS[row.status];
    pen.fillRect(xOf(i, width) - size / 2, yOf(row.error) - size / 2, size, size);
  });
}

plot.onpointermove = event => {
  const place = (event.offsetX - xOf(0, plot.clientWidth)) / (xOf(1, plot.clientWidth) - xOf(0, plot.clientWidth));
  const row = TENSORS[Math.round(place)];
  readout.textContent = row ? `${cellText("error", row.error)}  ${row.name}` : "";
};

MAIN.append(heading(DATA.title), element("p", {className: `verdict ${DATA.diff.verdict == "agree" ? "good" : "bad"}`}, DATA.verdict),
  ...warnings(DATA.diff.warnings), element("h2", {}, "Relative error of each tensor (by L2 norm), in execution order"), plot,
  readout, legend(Object.entries(STATUS_COLOURS)), table("tensors", "Tensors", TENSORS, row => (row.status == "good" ? "" : row.status),
    DATA.diff.verdict == "agree" ? null : DATA.focus));
new ResizeObserver(drawErrors).observe(MAIN);
