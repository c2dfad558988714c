// Colours. The lines have Okabe and Ito's palette, which holds under the common colour blindnesses.

const LINE_COLORS = ["#3b8fd0", "#e69f00", "#1fae84", "#cc79a7", "#8fd0f5", "#e2702a", "#e6d94a"];

// From dark to light, so that order survives without hue.
const HEAT_STOPS = [
  [38, 24, 92],
  [52, 88, 142],
  [33, 145, 140],
  [110, 203, 92],
  [253, 231, 60],
];

// The colours that page.css sets for the theme, for drawing on a canvas.
function themeColors() {
  const style = getComputedStyle(document.documentElement);
  const names = [
    "text",
    "dim",
    "grid",
    "card",
    "rest",
    "imports",
    "others",
    "pool",
    "spare",
    "accent",
    "critical",
    "warning",
  ];
  return Object.fromEntries(
    names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]),
  );
}

// Gives the largest lines their colours. `taken` maps places to colours, so that a line has the
// same one in both runs of a comparison.
function colorLines(space, taken) {
  const top = space.lines.filter(
    (line) => !line.imports && line.place !== "<unknown>" && line.most > space.lines[0].most / 200,
  );
  top.length = Math.min(top.length, LINE_COLORS.length);
  const name = (line) => `${line.inferred}\n${line.source ?? line.place}`;
  const free = new Set(LINE_COLORS);
  for (const line of top)
    if (free.delete(taken.get(name(line)))) line.color = taken.get(name(line));
  const others = new Set(taken.values());
  for (const line of top.filter((each) => !each.color)) {
    // Only a large line is worth a colour that means another line elsewhere.
    const reused = line.most > top[0].most / 5 ? [...free].at(-1) : undefined;
    line.color = [...free].find((color) => !others.has(color)) ?? reused;
    if (!line.color) continue;
    free.delete(line.color);
    taken.set(name(line), line.color);
  }
}

function lineColor(line) {
  return line?.color ?? (line?.imports ? "var(--imports)" : "var(--others)");
}

function heatColor(part) {
  const at = clamp(part, 0, 1) * (HEAT_STOPS.length - 1);
  const low = Math.min(Math.floor(at), HEAT_STOPS.length - 2);
  const mixed = HEAT_STOPS[low].map((value, i) =>
    Math.round(value + (HEAT_STOPS[low + 1][i] - value) * (at - low)),
  );
  return `rgb(${mixed.join(" ")})`;
}

function swatch(color) {
  return el("span.swatch", { style: { background: color } });
}
