// What filled a device when it refused a request, for an input that tells nothing else.

const PART_COLORS = {
  allocated: LINE_COLORS[0],
  unallocated: LINE_COLORS[4],
  hidden: LINE_COLORS[1],
  others: LINE_COLORS[3],
  free: "var(--pool)",
};

function makeupView({ makeup }) {
  const { parts, refused } = makeup;
  const whole = sum(parts.map((part) => part.bytes));
  const slice = (bytes, background, title) =>
    el("span", { title, style: { width: `${(100 * bytes) / whole}%`, background } });
  const row = (part) =>
    el(
      "tr",
      {},
      el("td.number", {}, bytesText(part.bytes, part.guessed)),
      el("td.number.dim", {}, percentText(part.bytes, whole)),
      el("td.meaning", {}, swatch(PART_COLORS[part.kind]), part.meaning),
    );
  return el(
    "div.makeup",
    {},
    el("h3", {}, `When ${refused === null ? "a request" : bytesText(refused)} was refused`),
    el(
      "div.slices",
      { "aria-hidden": true },
      parts.map((part) => slice(part.bytes, PART_COLORS[part.kind], part.meaning)),
    ),
    el("table", {}, el("tbody", {}, parts.map(row))),
  );
}
