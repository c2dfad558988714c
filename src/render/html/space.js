// One space's data, as src/render/html_space.c and html_sites.c write it.

const [ALLOCATED, RESERVED, USED, EVERYONE] = [0, 1, 2, 3];
const LEVEL_NAMES = ["allocated", "reserved", "used", "all jobs"];
const [PEAK, OOM, END] = [0, 1, 2];
const OTHER_LINES = { place: "<smaller lines>", file: "", line: null };
const LOST_FRAME = { kind: "lost", place: "<lost>", file: "", line: null };

// A size over time, as steps.
class Level {
  constructor({ peak, peakTime, step, points }) {
    Object.assign(this, { peak, peakTime, step, times: [], lasts: [], highs: [] });
    for (let i = 0, time = 0; i < points.length; i += 3) {
      this.times.push((time += points[i]));
      this.lasts.push(points[i + 1]);
      this.highs.push(points[i + 2] || points[i + 1]);
    }
  }

  // The most from `from` until before `to`, or null. A merged point's high fills its whole step.
  most(from, to) {
    let next = countUntil(this.times, from);
    let most = null;
    if (next) {
      const start = this.times[next - 1];
      const stepEnd = this.step ? (Math.floor(start / this.step) + 1) * this.step : start;
      most = from <= stepEnd ? this.highs[next - 1] : this.lasts[next - 1];
    }
    for (; next < this.times.length && this.times[next] < to; next++) {
      if (this.highs[next] !== null) most = Math.max(most ?? 0, this.highs[next]);
    }
    return most;
  }
}

// A reading is a moment for which every site's bytes are known. `moment` is PEAK, OOM or END for an
// exact one, and null for a sample; `slot` says where each site keeps its bytes.
class Space {
  constructor(id, session, summary) {
    Object.assign(this, summary, readBlock(id), { session });
    this.duration = session.duration ?? 0;
    this.levels = this.levels.map((level) => new Level(level));
    this.sites = this.sites.map((row) => this.decodeSite(row));
    const reading = (time, slot, moment) => {
      return { time, slot, moment, total: sum(this.sites.map((site) => site.bytes[slot])) };
    };
    this.exact = this.moments.map((time, moment) => reading(time, moment, moment));
    this.exact = this.exact.map((each) => (each.total ? each : null));
    this.sampled = this.samples.map((time, i) => reading(time, END + 1 + i, null));
    this.rankLines();
  }

  decodeSite([line, stack, estimated, merged, ...rest]) {
    const bytes = new Float64Array(END + 1 + this.samples.length);
    bytes.set(rest.slice(0, END + 1));
    for (let i = END + 1, slot = END + 1; i < rest.length; i += 2) {
      slot += rest[i];
      bytes.fill(rest[i + 1], slot, i + 2 < rest.length ? slot + rest[i + 2] : undefined);
    }
    const frames = [];
    for (let node = stack; node !== null; node = this.nodes[2 * node + 1]) {
      frames.push(this.frames[this.nodes[2 * node]] ?? LOST_FRAME);
    }
    return {
      line: this.lines[line] ?? OTHER_LINES,
      frames: frames.reverse(),
      estimated,
      merged,
      bytes,
    };
  }

  // The bytes of some sites, summed for each slot.
  total(sites) {
    const bytes = new Float64Array(END + 1 + this.samples.length);
    for (const site of sites) for (let i = 0; i < bytes.length; i++) bytes[i] += site.bytes[i];
    return bytes;
  }

  // Orders the lines by the most that each holds at any reading.
  rankLines() {
    this.sitesOf = new Map();
    for (const site of this.sites) obtain(this.sitesOf, site.line, () => []).push(site);
    for (const line of this.lines)
      line.most = Math.max(...this.total(this.sitesOf.get(line) ?? []));
    this.lines.sort((a, b) => b.most - a.most);
  }

  get main() {
    return [USED, RESERVED, ALLOCATED, EVERYONE]
      .map((i) => this.levels[i])
      .find((level) => level.peak !== null);
  }

  // The reading to show for a time: an exact one within `reach` of it, else the last sample.
  readingAt(time, reach = 0) {
    const near = this.exact.filter(
      (each) => each && each.time !== null && Math.abs(each.time - time) <= reach,
    );
    near.sort((a, b) => Math.abs(a.time - time) - Math.abs(b.time - time));
    return near[0] ?? this.sampled[countUntil(this.samples, time) - 1] ?? null;
  }

  // Every reading that has a time, in order.
  get readings() {
    return [...this.sampled, ...this.exact]
      .filter((each) => each && each.time !== null)
      .sort((a, b) => a.time - b.time);
  }

  findLine(frame) {
    const same = this.lines.filter((line) => line.file === frame.file && line.line === frame.line);
    return same.find((line) => !line.inferred) ?? same[0] ?? null;
  }
}

function frameMatches(frame, query) {
  frame.words ??= [`${frame.file}:${frame.line ?? ""}`, frame.place, frame.function, frame.source]
    .join("\n")
    .toLowerCase();
  return frame.words.includes(query);
}

function siteMatches(site, query) {
  return frameMatches(site.line, query) || site.frames.some((frame) => frameMatches(frame, query));
}
