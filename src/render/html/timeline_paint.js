// Draws a timeline. Each pixel column shows the most in its stretch of time, so no peak is lost.

const LANE_HEIGHT = 18;
const LEVEL_STYLES = [
  { level: EVERYONE, color: "dim", dash: [1, 3], fill: null },
  { level: USED, color: "text", dash: [], fill: "spare" },
  { level: RESERVED, color: "dim", dash: [5, 3], fill: "pool" },
  { level: ALLOCATED, color: "dim", dash: [], fill: "rest", thin: true },
];

// Where things go on a canvas that shows `range` of time and up to `top` bytes.
class Plot {
  constructor(canvas, range, top, lanes) {
    Object.assign(this, { range, top, left: 64, right: canvas.clientWidth - 14, ceiling: 28 });
    this.axis = canvas.clientHeight - 24;
    this.floor = this.axis - (lanes ? lanes * LANE_HEIGHT + 3 : 0);
    this.width = Math.max(this.right - this.left, 1);
    this.grain = (range[1] - range[0]) / this.width;
  }

  x(time) {
    return this.left + (time - this.range[0]) / this.grain;
  }

  y(bytes) {
    return this.floor - (Math.min(bytes, this.top * 1.02) / this.top) * (this.floor - this.ceiling);
  }

  time(x) {
    return clamp(this.range[0] + (x - this.left) * this.grain, ...this.range);
  }

  shows(time) {
    return time !== null && time >= this.range[0] && time <= this.range[1];
  }

  // Calls `read(from, to)` for each pixel column. The last one includes the end.
  columns(read) {
    return Array.from({ length: this.width }, (_, i) => {
      const from = this.range[0] + i * this.grain;
      return read(from, i + 1 === this.width ? this.range[1] + 1 : from + this.grain);
    });
  }
}

// The reading that a column shows: the peak or the OOM, else the highest sample.
function readingIn(space, from, to) {
  const exact = space.exact
    .slice(PEAK, END)
    .find((each) => each && each.time >= from && each.time < to);
  const first = countUntil(space.samples, from);
  const samples = space.sampled.slice(Math.max(first - 1, 0), countUntil(space.samples, to));
  return (
    exact ?? samples.reduce((best, each) => (each.total >= (best?.total ?? 0) ? each : best), null)
  );
}

function traceSteps(context, plot, values) {
  context.beginPath();
  values.forEach((value, i) => {
    if (value === null) return;
    const start = i && values[i - 1] !== null ? "lineTo" : "moveTo";
    context[start](plot.left + i, plot.y(value));
    context.lineTo(plot.left + i + 1, plot.y(value));
  });
}

function fillSteps(context, plot, values, color) {
  traceSteps(
    context,
    plot,
    values.map((value) => value ?? 0),
  );
  context.lineTo(plot.left + plot.width, plot.floor);
  context.lineTo(plot.left, plot.floor);
  context.fillStyle = color;
  context.fill();
}

function strokeWith(context, color, width, dash = []) {
  Object.assign(context, { strokeStyle: color, lineWidth: width, lineJoin: "round" });
  context.setLineDash(dash);
  context.stroke();
  context.setLineDash([]);
}

function strokeLine(context, [x0, y0, x1, y1], ...style) {
  context.beginPath();
  context.moveTo(x0, y0);
  context.lineTo(x1, y1);
  strokeWith(context, ...style);
}

function paintGrid(context, plot, session, colors) {
  context.textAlign = "right";
  for (const { value, label } of byteTicks(plot.top, 6)) {
    const y = Math.round(plot.y(value));
    context.fillStyle = colors.grid;
    context.fillRect(plot.left, y, plot.width, 1);
    context.fillStyle = colors.dim;
    context.fillText(label, plot.left - 8, y);
  }
  paintTimeAxis(context, session, plot.range, plot.left, plot.right, plot.axis);
}

// Lines are read less often than levels, so a stack that is out of date is cut off at `allocated`.
function paintBands(context, plot, { space, bands, picked }, colors) {
  const allocated = plot.columns((...span) => space.levels[ALLOCATED].most(...span));
  const readings = plot.columns((from, to) => readingIn(space, from, to));
  let below = readings.map(() => 0);
  const layers = bands.map((band) => {
    below = below.map((bytes, i) => bytes + (readings[i] ? band.bytes[readings[i].slot] : 0));
    return { band, tops: below.map((bytes, i) => Math.min(bytes, allocated[i] ?? bytes)) };
  });
  for (const { band, tops } of [...layers].reverse())
    fillSteps(context, plot, tops, colors[band.color] ?? band.color);
  layers.forEach(({ band, tops }, i) => {
    Object.assign(context, {
      fillStyle: band.line || band.color === "accent" ? "#0a0d12" : colors.text,
      textAlign: "center",
    });
    labelBand(
      context,
      plot,
      band.name,
      tops,
      layers[i - 1]?.tops ?? tops.map(() => 0),
      plot.x(picked) - plot.left,
    );
  });
}

// Writes a band's name where it has the most room, away from the column `busy`.
function labelBand(context, plot, name, tops, bottoms, busy) {
  const width = Math.ceil(context.measureText(name).width) + 16;
  let best = { room: 10 };
  for (let left = 0; left + width <= plot.width; left += 4) {
    if (busy > left && busy < left + width) continue;
    const top = plot.y(Math.min(...tops.slice(left, left + width)));
    const bottom = plot.y(Math.max(...bottoms.slice(left, left + width)));
    if (bottom - top > 1.15 * best.room)
      best = { room: bottom - top, x: plot.left + left + width / 2, y: (top + bottom) / 2 };
  }
  if (best.x) context.fillText(name, best.x, best.y + 1);
}

function paintLimit(context, plot, limit, colors) {
  const above = limit > plot.top;
  const y = above ? plot.ceiling + 9 : Math.round(plot.y(limit));
  if (!above) strokeLine(context, [plot.left, y, plot.right, y], colors.critical, 1.5, [8, 4]);
  Object.assign(context, { fillStyle: above ? colors.dim : colors.critical, textAlign: "left" });
  context.fillText(`${above ? "↑ " : ""}limit ${bytesText(limit)}`, plot.left + 4, y - 9);
}

function paintLanes(context, plot, lanes, colors) {
  context.textAlign = "left";
  lanes.forEach((lane, depth) => {
    const y = plot.floor + 3 + depth * LANE_HEIGHT;
    for (const band of lane) {
      const left = Math.max(plot.x(band.start), plot.left);
      const width = Math.min(plot.x(band.end), plot.right) - left;
      if (width < 0) continue;
      context.globalAlpha = 0.38;
      context.fillStyle =
        band.phase === null ? colors.dim : LINE_COLORS[band.phase % LINE_COLORS.length];
      context.fillRect(left, y, Math.max(width - (width > 4), 0.5), LANE_HEIGHT - 2);
      context.globalAlpha = 1;
      context.fillStyle = colors.text;
      const label =
        width > 20 &&
        [band.label, band.name].find((text) => context.measureText(text).width < width - 2);
      if (label)
        context.fillText(
          label,
          left + Math.min((width - 1 - context.measureText(label).width) / 2, 4),
          y + LANE_HEIGHT / 2 - 0.5,
        );
    }
  });
  Object.assign(context, { fillStyle: colors.dim, textAlign: "right" });
  if (lanes.length) context.fillText("phases", plot.left - 8, plot.floor + 3 + LANE_HEIGHT * 0.75);
}

// Marks differ in shape as well as colour: a cross for an OOM, a triangle for an alert.
function paintMarks(context, plot, marks, colors) {
  const taken = [];
  for (const mark of marks.filter((each) => plot.shows(each.time))) {
    const x = Math.round(plot.x(mark.time));
    const color = mark.critical ? colors.critical : colors.warning;
    strokeLine(context, [x, 18, x, plot.floor], color, 1, [2, 3]);
    context.fillStyle = color;
    if (mark.to) context.fillRect(x, 18, Math.min(plot.x(mark.to), plot.right) - x, 2);
    if (mark.critical) {
      strokeLine(context, [x - 4, 6, x + 4, 14], color, 2.5);
      strokeLine(context, [x + 4, 6, x - 4, 14], color, 2.5);
    } else {
      context.fill(new Path2D(`M${x} 4l6 11h-12z`));
    }
    const width = context.measureText(mark.label).width;
    const free = (left) =>
      left > 0 &&
      left + width < plot.right &&
      taken.every(([from, to]) => left > to || left + width < from);
    const left = [x + 10, x - 10 - width].find(free);
    context.textAlign = "left";
    if (left !== undefined) context.fillText(mark.label, left, 11);
    taken.push([Math.min(left ?? x, x - 8), Math.max((left ?? x - width) + width, x) + 8]);
  }
}

function paintTimeline(context, plot, { space, styles, bands, lanes, marks, stretch, picked }) {
  const colors = themeColors();
  const values = new Map(
    styles.map(({ level }) => [
      level,
      plot.columns((...span) => space.levels[level].most(...span)),
    ]),
  );
  for (const { level, fill } of styles) {
    const alone = !space.sites.length && space.levels[level] === space.main;
    if (fill)
      fillSteps(context, plot, values.get(level), alone ? `${LINE_COLORS[0]}40` : colors[fill]);
  }
  paintGrid(context, plot, space.session, colors);
  paintBands(context, plot, { space, bands, picked }, colors);
  for (const { level, color, dash, thin } of [...styles].reverse()) {
    if (thin && bands.length) continue;
    traceSteps(context, plot, values.get(level));
    strokeWith(context, colors[color], 1.25, dash);
  }
  if (space.limit !== null) paintLimit(context, plot, space.limit, colors);
  paintLanes(context, plot, lanes, colors);
  paintMarks(context, plot, marks, colors);
  if (stretch) {
    const [left, right] = stretch.map((time) => clamp(plot.x(time), plot.left, plot.right));
    context.fillStyle = `${colors.accent}1c`;
    context.fillRect(left, plot.ceiling, right - left, plot.floor - plot.ceiling);
  }
  if (plot.shows(picked)) {
    const x = Math.round(plot.x(picked));
    strokeLine(context, [x, plot.ceiling - 4, x, plot.floor], colors.accent, 2);
    context.fillStyle = colors.accent;
    context.fill(new Path2D(`M${x} ${plot.ceiling + 1}l6 -8h-12z`));
  }
}
