// The timeline's controls: zooming, the search, the tooltip and the panel of details, for one rank or several.
class Timelines {
  constructor(pictures, titles) {
    // Ranks that were recorded at the same time share a clock. Others are lined up by their starts.
    const latestStart = Math.max(...pictures.map(picture => picture.offset));
    const sharesClock = pictures.every(picture => picture.offset + picture.span > latestStart);
    const first = Math.min(...pictures.map(picture => picture.offset));
    this.all = pictures.map((picture, i) => new Timeline(this, picture, titles[i], sharesClock ? picture.offset - first : 0));
    this.span = Math.max(1, ...this.all.map(one => one.offset + one.picture.span));
    Object.assign(this, {from: 0, to: this.span, chosen: null});
    this.ruler = element("canvas", {id: "ruler"});
    this.tooltip = element("div", {id: "tooltip", hidden: true});
    this.panel = element("div", {id: "details"});
    this.search = element("input", {type: "search", placeholder: "Search the events", oninput: () => this.filter(),
      onkeydown: event => event.key == "Enter" && this.findNext()});
    const hint = "Scroll to zoom, drag to move, and double-click to see all. Click an event for its details. " +
      `Enter goes to the search's next match.${sharesClock ? "" : " The ranks were not recorded together, so each starts at 0."}`;
    this.element = element("section", {id: "timeline", className: pictures.length > 1 ? "several" : ""}, element("h2", {}, "Timeline"),
      this.search, element("p", {className: "hint"}, hint), this.ruler, this.all.map(one => one.element), this.panel, this.tooltip);
    for (const canvas of [this.ruler, ...this.all.flatMap(one => [one.canvas, one.curve])]) this.listenForMoves(canvas);
    for (const one of this.all) this.listenForEvents(one);
    Promise.all(this.all.map(one => one.events.ready)).then(() => new ResizeObserver(() => this.redraw()).observe(this.ruler));
  }

  listenForMoves(canvas) {
    canvas.addEventListener("wheel", event => {
      if (event.offsetX < LABELS) return;  // Over the labels, the wheel scrolls the page.
      event.preventDefault();
      const [centre, factor] = [this.from + (event.offsetX - LABELS) / this.scale, 1.3 ** Math.sign(event.deltaY)];
      this.show(centre - (centre - this.from) * factor, centre + (this.to - centre) * factor);
    }, {passive: false});
    canvas.addEventListener("pointerdown", () => (this.dragged = 0));
    canvas.addEventListener("pointermove", event => {
      if (!event.buttons) return;
      this.dragged += Math.abs(event.movementX);
      this.show(this.from - event.movementX / this.scale, this.to - event.movementX / this.scale);
    });
    canvas.ondblclick = () => this.show(0, this.span);
  }

  listenForEvents(timeline) {
    const under = event => {
      const box = timeline.canvas.getBoundingClientRect();
      return timeline.blockUnder(event.clientX - box.left, event.clientY - box.top);
    };
    timeline.canvas.addEventListener("pointermove", event => {
      const block = event.buttons ? null : under(event);
      this.tooltip.hidden = !block;
      if (!block) return;
      this.tooltip.textContent = `${asTime(block.duration)}: ${timeline.events.nameOf(block.code)}`;
      this.tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - this.tooltip.offsetWidth - 24))}px`;
      this.tooltip.style.top = `${event.clientY + 16}px`;
    });
    timeline.canvas.onpointerleave = () => (this.tooltip.hidden = true);
    timeline.canvas.onclick = event => this.dragged > 3 || this.choose(timeline, under(event));
  }

  /** A block without a row is a stretch of time. */
  choose(timeline, block) {
    this.chosen = block && {timeline, block};
    this.panel.replaceChildren(...(block?.row == null ? [] : this.detailsOf(timeline, block)));
    this.redraw();
  }

  detailsOf({events, offset}, block) {
    const calls = events.callsOf(block.code);
    const stated = calls.find(call => call.stack)?.stack.split(/;\s*/) ?? [];
    const fields = {
      Name: events.nameOf(block.code),
      Time: `${asTime(block.duration)}, from ${((offset + block.start) / 1e6).toFixed(6)} ms`,
      Launched: block.launchRow < 0 ? "" : `${asTime(block.start - block.launch)} before it started`,
      Shapes: calls.find(call => call.shapes)?.shapes,
      Stack: [...new Set([...calls.slice(1).map(call => call.name), ...stated])].join("\n"),
    };
    return Object.entries(fields).filter(([, text]) => text).flatMap(([label, text]) => [element("b", {}, label), element("span", {}, text)]);
  }

  reveal(timeline, block) {
    const margin = Math.max(block.duration, 1000) / 2;
    this.show(timeline.offset + Math.min(block.start, block.launch ?? block.start) - margin,
      timeline.offset + block.start + block.duration + margin);
    this.choose(timeline, block);
    if (block.row != null) timeline.scrollTo(block.row);
  }

  /** Shows an advice's example in the first rank, and chooses the event if it is exactly one. */
  showExample(start, duration) {
    const [timeline] = this.all;
    let found = {start, duration};
    timeline.events.forEachBlock(start, start, block => {
      if (found.row == null && Math.abs(block.start - start) < 2 && Math.abs(block.duration - duration) < 2) found = block;
    });
    this.reveal(timeline, found);
    this.element.scrollIntoView();
  }

  filter() {
    for (const one of this.all) one.search(this.search.value.toLowerCase());
    this.search.classList.toggle("bad", this.all.every(one => one.matches?.includes(true) === false));
    this.redraw();
  }

  async findNext() {
    const now = this.chosen ? this.chosen.timeline.offset + this.chosen.block.start : -1;
    for (const after of [now, -1]) {
      const searched = this.all.filter(one => one.matches?.includes(true));
      const found = await Promise.all(searched.map(async one => [one, await one.events.findAfter(after - one.offset, one.matches)]));
      const [first] = found.filter(([, block]) => block).sort(([a, x], [b, y]) => a.offset + x.start - b.offset - y.start);
      if (first) return this.reveal(...first);
    }
  }

  show(from, to) {
    const length = Math.min(Math.max(to - from, 50), this.span);
    this.from = Math.max(0, Math.min(from, this.span - length));
    this.to = this.from + length;
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.scale = (this.ruler.clientWidth - LABELS) / (this.to - this.from);
      if (this.scale <= 0) return;
      this.drawRuler();
      for (const one of this.all) one.draw();
    });
  }

  drawRuler() {
    const [pen] = surface(this.ruler, RULER);
    const least = 130 / this.scale;
    const step = [1, 2, 5, 10].map(digit => digit * 10 ** Math.floor(Math.log10(least))).find(size => size >= least);
    const [unit, name] = step >= 1e8 ? [1e9, "s"] : [1e6, "ms"];
    const digits = Math.max(0, Math.ceil(-Math.log10(step / unit) - 1e-9));
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to && tick < 2 ** 52; ++tick) {
      const x = LABELS + (tick * step - this.from) * this.scale;
      pen.fillRect(x, 6, 1, RULER);
      pen.fillText(`${(tick * step / unit).toFixed(digits)} ${name}`, x + 4, 10);
    }
  }
}
