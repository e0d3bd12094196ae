// Draws what `tmux capture-pane -e` printed, for a true-colour screen whose characters are all one column wide.

const CELL = { width: 8.4, height: 19 };
const MARGIN = 14;
const FONT = `font-family="ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace" font-size="14"`;
const PLAIN = { colour: "#d4d4d4", background: "#18181e", bold: false, reverse: false };
const SGR = new RegExp(`${"\x1b"}\\[([\\d;]*)m`);

const SWITCHES = {
  0: PLAIN,
  1: { bold: true },
  7: { reverse: true },
  22: { bold: false },
  27: { reverse: false },
  39: { colour: PLAIN.colour },
  49: { background: PLAIN.background },
};

function restyle(style, parameters) {
  const codes = parameters.split(";").map(Number);
  while (codes.length) {
    const code = codes.shift();
    const key = { 38: "colour", 48: "background" }[code];
    Object.assign(style, key ? { [key]: `rgb(${codes.splice(0, 4).slice(1)})` } : SWITCHES[code]);
  }
}

const across = (columns) => Number((columns * CELL.width).toFixed(1));
const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** Each word is pinned to its columns, so that the picture lines up in any font. */
function shapes(text, column, row, { colour, background, bold, reverse }) {
  const [ink, paper] = reverse ? [background, colour] : [colour, background];
  const top = row * CELL.height;
  const box = (y, height, fill) =>
    `<rect x="${across(column)}" y="${y}" width="${across(text.length)}" height="${height}" fill="${fill}"/>`;
  const upright = `<rect x="${across(column + 0.5)}" y="${top}" width="1" height="${CELL.height}" fill="${ink}"/>`;
  if (/^[─┬┴]+$/.test(text)) return [box(top + Math.floor(CELL.height / 2), 1, ink)];
  if (text === "│") return [upright];
  const words = [...text.matchAll(/\S+/g)].map(({ 0: word, index }) => {
    const place = `x="${across(column + index)}" y="${top + 14}" textLength="${across(word.length)}"`;
    return `<text ${place} fill="${ink}"${bold ? ' font-weight="bold"' : ""}>${escaped(word)}</text>`;
  });
  return [...(paper === PLAIN.background || !text ? [] : [box(top, CELL.height, paper)]), ...words];
}

export function terminalSvg(capture, columns) {
  const style = { ...PLAIN };
  const rows = capture
    .replace(/\n$/, "")
    .split("\n")
    .map((line, row) => {
      let column = 0;
      return line.split(SGR).flatMap((part, index) => {
        if (index % 2) return restyle(style, part) ?? [];
        column += part.length;
        return shapes(part, column - part.length, row, style);
      });
    });
  const size = `width="${across(columns) + 2 * MARGIN}" height="${rows.length * CELL.height + 2 * MARGIN}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${FONT} shape-rendering="crispEdges">`,
    `<rect ${size} rx="8" fill="${PLAIN.background}" shape-rendering="auto"/>`,
    `<g transform="translate(${MARGIN} ${MARGIN})">`,
    ...rows.map((row) => row.join("")),
    "</g></svg>\n",
  ].join("\n");
}
