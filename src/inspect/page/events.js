// The events of one rank's timeline. src/inspect/profile/timeline.h describes the data.
const MAX_TILES = 8;

async function unpack({start, count, data}) {
  const packed = Uint8Array.from(atob(data), letter => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = 0;
  function next() {
    let value = 0;
    for (let unit = 1; ; unit *= 128) {
      value += (bytes[at] & 127) * unit;
      if (!(bytes[at++] & 128)) return value;
    }
  }
  const [starts, durations, codes, leads] = [0, 1, 2, 3].map(() => new Float64Array(count));
  const [rows, launchRows] = [0, 1].map(() => new Int16Array(count));
  for (let i = 0; i < count; ++i) {
    starts[i] = start += next();
    [durations[i], rows[i], codes[i], leads[i], launchRows[i]] = [next(), next(), next(), next(), next() - 1];
  }
  return {starts, durations, rows, codes, leads, launchRows, count};
}

/** An odd `code` counts merged events. A block with no launch has -1 as its `launchRow`. */
const blockAt = (blocks, i) => ({start: blocks.starts[i], duration: blocks.durations[i], row: blocks.rows[i], code: blocks.codes[i],
  launch: blocks.starts[i] - blocks.leads[i], launchRow: blocks.launchRows[i]});

class Events {
  /** `onUnpacked` is called whenever more events become available. */
  constructor(picture, onUnpacked) {
    Object.assign(this, {picture, onUnpacked, unpacked: new Map()});
    this.ready = unpack(picture.overview).then(blocks => (this.overview = blocks));
  }

  callAt(place) {
    const {calls, names} = this.picture;
    const [name, shapes, stack] = [1, 2, 3].map(member => names[calls[4 * place + member]]);
    return {caller: calls[4 * place], name, shapes, stack};
  }

  namePlaceOf(code) { return code % 2 ? 0 : this.picture.calls[2 * code + 1]; }
  nameOf(code) { return code % 2 ? `${(code - 1) / 2} events` : this.picture.names[this.namePlaceOf(code)]; }

  /** Returns a block's call, and then the calls that led to it. */
  callsOf(code) {
    const all = [];
    for (let place = code % 2 ? 0 : code / 2; place; place = all.at(-1).caller) all.push(this.callAt(place));
    return all;
  }

  /** Returns the tiles of that time, or null if there are too many or some are still being unpacked. */
  tilesOf(from, to) {
    const {tiles, resolution, tilesEnd, span} = this.picture;
    const reaches = (tile, i) => tile.start <= to && (tiles[i + 1]?.start ?? Infinity) >= from - resolution;
    const wanted = Math.min(to, span) > tilesEnd ? [] : tiles.filter(reaches);
    if (!wanted.length || wanted.length > MAX_TILES) return null;
    for (const tile of this.unpacked.keys()) {
      if (this.unpacked.size > 4 * MAX_TILES && !wanted.includes(tile)) this.unpacked.delete(tile);
    }
    for (const tile of wanted.filter(one => !this.unpacked.has(one))) {
      this.unpacked.set(tile, null);
      unpack(tile).then(blocks => {
        this.unpacked.set(tile, blocks);
        this.onUnpacked();
      });
    }
    const ready = wanted.map(tile => this.unpacked.get(tile));
    return ready.includes(null) ? null : ready;
  }

  forEachBlock(from, to, visit) {
    const tiles = this.tilesOf(from, to);
    for (const blocks of this.overview ? [this.overview, ...(tiles ?? [])] : []) {
      const {starts, durations, codes, count} = blocks;
      for (let i = 0; i < count && starts[i] <= to; ++i) {
        if (starts[i] + durations[i] < from) continue;
        // The overview has the long events, and the tiles the short ones.
        const isLong = durations[i] >= this.picture.resolution && codes[i] % 2 == 0;
        if (!tiles || isLong == (blocks == this.overview)) visit(blockAt(blocks, i));
      }
    }
  }

  /** Returns the first event that starts after `time` and whose name is marked in `matches`. */
  async findAfter(time, matches) {
    const {tiles} = this.picture;
    for (const tile of [...tiles.filter((_, i) => (tiles[i + 1]?.start ?? Infinity) > time), null]) {
      const blocks = tile ? await unpack(tile) : await this.ready;
      const i = blocks.codes.findIndex((code, i) => blocks.starts[i] > time && matches[this.namePlaceOf(code)]);
      if (i >= 0) return blockAt(blocks, i);
    }
    return null;
  }
}
