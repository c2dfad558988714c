// Ranks as a heat map over time, beside a tile for each rank's peak.

const MAP_HEIGHT = 320;

class RanksView {
  // `onOpen(session, space)` is told which rank was chosen.
  constructor(run, onOpen) {
    Object.assign(this, { run, onOpen, byPeak: false, node: el("section.card.ranks") });
    this.canvas = el("canvas", {
      role: "img",
      "aria-label": "Each rank's memory over time",
      onpointermove: (event) => this.hover(event),
      onpointerleave: hideTip,
      onclick: (event) => this.open(this.rowAt(event.offsetY)),
    });
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    this.choose(run.rankMaps[0]);
  }

  choose(map) {
    this.map = map;
    this.rows = map.rows.map(([rank, session, space, peak, end, sketch]) => {
      const values = sketchValues(sketch).map((value, i) =>
        end !== null && (i * map.duration) / sketch.length > end ? null : value,
      );
      const findings = this.run.findings.filter((finding) => finding.rank === rank);
      return { rank, session, space, peak, values, findings };
    });
    // Ranks are mostly alike, so the colours are spent on the range where they differ.
    const cells = Float32Array.from(
      this.rows.flatMap((row) => row.values.filter((value) => value !== null)),
    ).sort();
    this.floor = Math.min(cells[Math.floor(cells.length / 10)] ?? 0, 0.85);
    const largest = [...this.rows].sort((a, b) => b.peak - a.peak);
    if (this.byPeak) this.rows = largest;
    this.canvas.style.height = `${Math.min(this.rows.length * 22, MAP_HEIGHT) + 26}px`;

    const maps = this.run.rankMaps.map((each) =>
      button(each.name, () => this.choose(each), {
        "aria-pressed": each === map,
        "data-key": each.name,
      }),
    );
    const reorder = () => {
      this.byPeak = !this.byPeak;
      this.choose(map);
    };
    const median = largest[largest.length >> 1].peak;
    const top = largest
      .slice(0, 3)
      .map((row) =>
        button(`rank ${row.rank}: ${bytesText(row.peak)}`, () => this.open(row), { class: "link" }),
      );
    const gradient = `linear-gradient(to right, ${HEAT_STOPS.map((stop) => `rgb(${stop.join(" ")})`).join(", ")})`;
    redraw(
      this.node,
      el(
        "div.row",
        {},
        el("h2", {}, plural(this.rows.length, "rank")),
        el(
          "span.dim",
          {},
          "Each rank's main process",
          map.name === "Host" ? ". Its peak has all shared pages; its strip, only its share." : "",
        ),
        el(
          "div.tools",
          {},
          el("div.switch", {}, maps),
          button("Sort by peak", reorder, { "aria-pressed": this.byPeak, "data-key": "sort" }),
        ),
      ),
      el("div.maps", {}, this.canvas, this.tiles()),
      el(
        "div.row",
        {},
        el("span.dim", {}, "Highest"),
        top,
        el("span.dim", {}, `median ${bytesText(median)}`),
        el(
          "div.tools.dim",
          {},
          `${this.floor ? "≤ " : ""}${bytesText(this.floor * map.top)}`,
          el("span.scale", { style: { background: gradient } }),
          bytesText(map.top),
        ),
      ),
    );
    this.draw();
  }

  shade(value) {
    return (value - this.floor) / (1 - this.floor);
  }

  tiles() {
    const across = Math.max(
      2 ** Math.ceil(Math.log2(this.rows.length) / 2),
      Math.min(this.rows.length, 8),
    );
    const tiles = this.rows.map((row, i) => {
      const part = this.shade(row.peak / (this.map.top || 1));
      const attributes = {
        role: "button",
        "aria-label": `Rank ${row.rank}, peak ${bytesText(row.peak)}`,
        ...pressable(`rank ${row.rank}`, () => this.open(row)),
        ...withTip(() => this.describe(row)),
        tabindex: i ? -1 : 0,
        style: { background: heatColor(part), color: part > 0.55 ? "#000" : "#fff" },
      };
      return el(
        row.findings.length ? "div.flagged" : "div",
        attributes,
        across <= 8 && String(row.rank),
      );
    });
    const onkeydown = (event) => {
      const go = (step) => () => tiles[tiles.indexOf(event.target) + step]?.focus();
      dispatchKey(event, {
        ArrowLeft: go(-1),
        ArrowRight: go(1),
        ArrowUp: go(-across),
        ArrowDown: go(across),
      });
    };
    return el(
      "div",
      {},
      el("div.tiles", { style: { "--across": across }, onkeydown }, tiles),
      el(
        "p.dim",
        {},
        `Peaks, ${across} ranks to a row`,
        this.rows.some((row) => row.findings.length) && "; marked: has a finding",
      ),
    );
  }

  // Ranks that share a strip show their highest, so one rank in a thousand still stands out.
  get strips() {
    const size = Math.ceil(this.rows.length / (MAP_HEIGHT / 2.5));
    return Array.from({ length: Math.ceil(this.rows.length / size) }, (_, i) =>
      this.rows.slice(i * size, (i + 1) * size),
    );
  }

  draw() {
    if (!this.canvas.clientWidth) return;
    const context = prepareCanvas(this.canvas);
    const { strips } = this;
    const [left, right, floor] = [68, this.canvas.clientWidth - 12, this.canvas.clientHeight - 26];
    const height = floor / strips.length;
    const columns = this.rows[0].values.length;
    const x = (column) => Math.round(left + (column * (right - left)) / columns);
    const { dim, critical } = themeColors();
    strips.forEach((strip, i) => {
      const [top, bottom] = [Math.round(i * height), Math.round((i + 1) * height) - (height > 8)];
      for (let column = 0; column < columns; column++) {
        const most = Math.max(...strip.map((row) => row.values[column] ?? -1));
        context.fillStyle = most < 0 ? "transparent" : heatColor(this.shade(most));
        context.fillRect(x(column), top, x(column + 1) - x(column), bottom - top);
      }
      context.fillStyle = critical;
      if (strip.some((row) => row.findings.length))
        context.fill(new Path2D(`M${right + 2} ${(top + bottom) / 2}l9 -5v10z`));
      Object.assign(context, { fillStyle: dim, textAlign: "right" });
      const every = 2 ** Math.ceil(Math.log2(Math.max(18 / height, 1)));
      if (i % every === 0)
        context.fillText(`rank ${strip[0].rank}`, left - 6, Math.max((top + bottom) / 2, 7));
    });
    paintTimeAxis(context, this.run.sessions[0], [0, this.map.duration || 1], left, right, floor);
  }

  rowAt(y) {
    const { strips } = this;
    const strip = strips[Math.floor((y / (this.canvas.clientHeight - 26)) * strips.length)];
    return strip?.reduce((best, row) => (row.peak > best.peak ? row : best));
  }

  hover(event) {
    const row = this.rowAt(event.offsetY);
    if (row) showTip(event.clientX, event.clientY, this.describe(row));
    else hideTip();
  }

  describe(row) {
    const session = this.run.sessions[row.session];
    return [
      el("b", {}, `Rank ${row.rank}: peak ${bytesText(row.peak)}`),
      el("div.dim", {}, [session.host, session.spaces[row.space].name].filter(Boolean).join(" ")),
      row.findings.map((finding) => el(`div.${finding.severity}`, {}, finding.title)),
    ];
  }

  open(row) {
    if (row) this.onOpen(row.session, row.space);
  }
}
