// Draws one rank's events, and the curve of its memory, over the time that a `Timelines` shows.
const ROW = 15, LABELS = 240, RULER = 20, MAX_ARROWS = 60;

function colourOf(name) {
  let hash = 0;
  for (const letter of name.replace(/\d+/g, "")) hash = (hash * 31 + letter.codePointAt(0)) % 3593;
  return `hsl(${hash % 360} 55% 68%)`;
}

class Timeline {
  /** `offset` is where this rank's first event lies on the shared axis. */
  constructor(view, picture, title, offset) {
    Object.assign(this, {view, picture, offset, places: [], colours: picture.names.map(colourOf)});
    this.events = new Events(picture, () => view.redraw());
    picture.order.forEach((row, place) => (this.places[row] = place));
    [this.canvas, this.curve] = ["events", "curve"].map(className => element("canvas", {className}));
    const cut = picture.tilesEnd < picture.span ? ` Only the first ${asTime(picture.tilesEnd)} can be zoomed to single events.` : "";
    this.element = element("div", {}, element("p", {className: "hint"}, `${title}: ${picture.events.toLocaleString("en")} events.${cut}`),
      element("div", {className: "scrolls"}, this.canvas), picture.memory.length ? this.curve : null);
  }

  get from() { return this.view.from - this.offset; }
  get to() { return this.view.to - this.offset; }
  xOf(time) { return LABELS + (time - this.from) * this.view.scale; }
  yOf(row) { return (this.places[row] + 0.55) * ROW; }
  forEachBlock(visit) { this.events.forEachBlock(this.from, this.to, visit); }

  blockUnder(x, y) {
    let found = null;
    this.forEachBlock(block => {
      const isUnder = x >= this.xOf(block.start) - 1 && x <= this.xOf(block.start + block.duration) + 1;
      if (isUnder && x >= LABELS && this.places[block.row] == Math.floor(y / ROW)) found = block;
    });
    return found;
  }

  search(text) {
    this.matches = text ? this.picture.names.map(name => name.toLowerCase().includes(text)) : null;
  }

  scrollTo(row) {
    const box = this.canvas.parentNode;
    box.scrollTop = this.yOf(row) - box.clientHeight / 2;
  }

  draw() {
    const {rows} = this.picture;
    const [pen, width] = surface(this.canvas, rows.length * ROW);
    const filled = new Float64Array(rows.length);
    const [labels, launched] = [[], []];
    this.forEachBlock(block => {
      const {start, duration, row, code} = block;
      const [left, right] = [Math.max(LABELS, this.xOf(start)), Math.min(width, this.xOf(start + duration))];
      const name = this.events.namePlaceOf(code);
      if (block.launchRow >= 0) launched.push(block);
      // One block for each pixel is enough.
      if (right - left < 2 && left < filled[row] && left > filled[row] - 2 && !this.matches?.[name]) return;
      filled[row] = Math.max(right, left + 1);
      pen.fillStyle = this.matches && !this.matches[name] ? "#8883" : code % 2 ? "#8ea2bd" : this.colours[name];
      pen.fillRect(left, this.places[row] * ROW + 1, Math.max(right - left - (right - left > 3), 1), ROW - 1);
      if (right - left > 30) labels.push([this.events.nameOf(code).slice(0, (right - left - 4) / 6.5), left + 2, row]);
    });
    pen.fillStyle = "#111";
    for (const [text, x, row] of labels) pen.fillText(text, x, this.yOf(row));
    rows.forEach(({lane, depth}, row) => {
      if (depth) return;
      pen.fillStyle = INK();
      pen.fillText(lane, 0, this.yOf(row), LABELS - 6);
      pen.fillStyle = "#8884";
      pen.fillRect(0, this.places[row] * ROW, width, 1);
    });
    pen.rect(LABELS, 0, width, rows.length * ROW);
    pen.clip();
    this.drawMarks(pen, launched);
    if (this.picture.memory.length) this.drawMemory();
  }

  /** Many arrows would hide the events, so then only the chosen event keeps its own. */
  drawMarks(pen, launched) {
    const chosen = this.view.chosen?.timeline == this ? this.view.chosen.block : null;
    const isChosen = block => chosen && ((block.start == chosen.start && block.row == chosen.row) ||
      (block.launchRow == chosen.row && block.launch >= chosen.start && block.launch <= chosen.start + chosen.duration));
    this.arrows = launched.length > MAX_ARROWS ? launched.filter(isChosen) : launched;
    for (const block of this.arrows) {
      const [x, y] = [this.xOf(block.start), this.yOf(block.row)];
      const angle = Math.atan2(y - this.yOf(block.launchRow), x - this.xOf(block.launch));
      pen.beginPath();
      pen.moveTo(this.xOf(block.launch), this.yOf(block.launchRow));
      pen.lineTo(x, y);
      for (const side of [-0.4, 0.4]) {
        pen.moveTo(x, y);
        pen.lineTo(x - 7 * Math.cos(angle + side), y - 7 * Math.sin(angle + side));
      }
      Object.assign(pen, {strokeStyle: isChosen(block) ? INK() : "#8889", lineWidth: 1}).stroke();
    }
    if (!chosen) return;
    const [left, size] = [this.xOf(chosen.start), Math.max(1, chosen.duration * this.view.scale)];
    Object.assign(pen, {strokeStyle: INK(), fillStyle: "#d43d3d22", lineWidth: 2});
    if (chosen.row == null) pen.fillRect(left, 0, size, this.picture.rows.length * ROW);
    else pen.strokeRect(left, this.places[chosen.row] * ROW + 1, size, ROW - 1);
  }

  drawMemory() {
    const HEIGHT = 120;
    const [pen, width] = surface(this.curve, HEIGHT);
    const points = this.picture.memory;
    const top = Math.max(1, ...points.map(([, allocated, reserved]) => Math.max(allocated, reserved)));
    const y = bytes => HEIGHT - 6 - (HEIGHT - 12) * bytes / top;
    pen.textAlign = "right";
    for (const share of [0, 0.5, 1]) pen.fillText(asSize(share * top), LABELS - 8, y(share * top));
    pen.textAlign = "left";
    for (const [text, colour, line] of [["Reserved memory", "#b87400", 1], ["Allocated memory", "#3b82f6", 2]]) {
      Object.assign(pen, {fillStyle: colour}).fillText(text, 0, line * ROW);
    }
    pen.rect(LABELS, 0, width, HEIGHT);
    pen.clip();
    for (const [column, colour] of [[2, "#b87400"], [1, "#3b82f6"]]) {
      if (!points.some(point => point[column])) continue;
      pen.beginPath();
      points.forEach((point, i) => {
        for (const time of [point[0], points[i + 1]?.[0] ?? this.picture.span]) {
          pen.lineTo(Math.max(0, Math.min(width, this.xOf(time))), y(point[column]));
        }
      });
      Object.assign(pen, {strokeStyle: colour, lineWidth: 1.5}).stroke();
    }
  }
}
