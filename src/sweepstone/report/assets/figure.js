// What every chart shares: styles, axes with readable ticks, and the frame that it is drawn and saved in.

const INK = "#1c2330", QUIET = "#5b6575", GRID = "#e9ecf1";
const FONT = "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif";
const STYLES = new Map(DATA.styles);
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];
const PATTERNS = ["", "/", ".", "x", "\\", "+"];
// Values that span more than this factor get a log scale.
const LOG_SPAN = 30;

const VARIANTS = new Map(
  groups(DATA.cells, (cell) => cell.framework).map((cells) => [cells[0].framework, distinct(cells.map((cell) => cell.name))]),
);
const colour = (cell) => STYLES.get(cell.framework)[0];
const symbol = (cell) => STYLES.get(cell.framework)[1];
const variantIndex = (cell) => VARIANTS.get(cell.framework).indexOf(cell.name) % DASHES.length;

function lineStyle(cell) {
  return {
    type: "scatter",
    mode: "lines+markers",
    name: plain(shorten(cell.name, 40)),
    hoverinfo: "text",
    line: { color: colour(cell), width: 2, dash: DASHES[variantIndex(cell)] },
    marker: { color: colour(cell), size: 8, symbol: symbol(cell) },
  };
}

// `scale` turns a time into the plotted value. An imported or older interval may miss its time.
function errorBars(cells, scale = (cell, time) => time) {
  const ends = cells.map((cell) => {
    const centre = scale(cell, cell.time_s);
    const both = interval(cell) ? [scale(cell, cell.time_ci_low_s), scale(cell, cell.time_ci_high_s)] : [centre];
    return { centre, low: Math.min(centre, ...both), high: Math.max(centre, ...both) };
  });
  const bars = {
    type: "data",
    array: ends.map((end) => end.high - end.centre || null),
    arrayminus: ends.map((end) => end.centre - end.low || null),
    thickness: 1.2,
    width: 3,
  };
  // With two repeats an interval can span decades. It then runs off the chart, which is for the values.
  const extent = ends.flatMap((end) => [Math.max(end.low, end.centre / 1.5), Math.min(end.high, end.centre * 1.5)]);
  return { bars, extent };
}

const smallest = (values) => values.reduce((a, b) => Math.min(a, b));
const largest = (values) => values.reduce((a, b) => Math.max(a, b));
const needsLog = (values) => largest(values) / smallest(values) > LOG_SPAN;

function linearTicks(low, high, format) {
  const scale = format.scale?.(high) ?? 1;
  const rough = (high - low) / scale / 6;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power * scale;
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= high; count++) ticks.push(count * step);
  return ticks;
}

function logTicks(low, high, format) {
  const base = format === bytes ? 2 : 10;
  const [from, to] = [low, high].map((value) => Math.log(value) / Math.log(base));
  const factors = base === 10 && to - from < 2.6 ? [1, 2, 5] : [1];
  const stride = Math.ceil((to - from) / 7);
  const ticks = [];
  for (let power = Math.floor(from); power <= to; power += stride) ticks.push(...factors.map((f) => f * base ** power));
  const within = ticks.filter((tick) => tick >= low && tick <= high);
  return within.length > 2 || format === exponential ? within : linearTicks(low, high, format);
}

function valueAxis(title, values, format, { log = false, zero = true } = {}) {
  let [low, high] = [smallest(values), largest(values)];
  if (log) {
    const room = Math.max((high / low) ** 0.06, 1.1);
    [low, high] = [low / room, high * room];
  } else {
    const room = zero ? high * 0.04 : Math.max((high - low) * 0.15, high * 0.05);
    [low, high] = [zero ? 0 : Math.max(low - room, 0), high + room || 1];
  }
  const ticks = (log ? logTicks : linearTicks)(low, high, format);
  return {
    title: { text: plain(title + (log ? " (log scale)" : "")), standoff: 8, font: { size: 12, color: QUIET } },
    type: log ? "log" : "linear",
    range: log ? [Math.log10(low), Math.log10(high)] : [low, high],
    tickvals: ticks,
    ticktext: ticks.map((tick) => format(tick, true)),
    gridcolor: GRID,
    zeroline: false,
    automargin: true,
    fixedrange: true,
  };
}

// Positions are numbers, so that Plotly never takes a label for a date or merges two equal ones.
function labelAxis(labels, options = {}) {
  return {
    tickvals: labels.map((_, position) => position),
    ticktext: labels.map((label) => plain(shorten(label, 44))),
    range: [-0.5, labels.length - 0.5],
    showgrid: false,
    zeroline: false,
    automargin: true,
    fixedrange: true,
    ticklabelstandoff: 6,
    ...options,
  };
}

function drawFigure(plot, chart) {
  const { traces, layout } = chart.draw();
  const room = Math.floor(plot.clientWidth / 6);
  const subtitle = `<span style="font-size:11px;color:${QUIET}">${plain(shorten(chart.subtitle, room))} </span>`;
  const heading = `<b>${plain(shorten(chart.title, Math.floor(room * 0.75)))}</b><br>${subtitle}`;
  return Plotly.newPlot(
    plot,
    traces,
    {
      height: chart.height,
      font: { family: FONT, size: 12, color: INK },
      title: { text: heading, font: { size: 15 }, x: 0, xanchor: "left", y: 1 - 24 / chart.height, yanchor: "bottom", pad: { l: 12 } },
      legend: { orientation: "h", x: 0.01, xref: "container", y: 0, yref: "container", yanchor: "bottom", traceorder: "normal" },
      hoverlabel: { bgcolor: "#fff", bordercolor: QUIET, align: "left", font: { family: FONT, color: INK } },
      hovermode: "closest",
      showlegend: true,
      ...layout,
      margin: { l: 16, r: 20, t: 58, b: 44, ...layout.margin },
    },
    { displayModeBar: false, responsive: true, showTips: false },
  );
}

function figureFrame(chart) {
  const plot = element("div", { role: "img", ariaLabel: chart.title });
  plot.style.height = `${chart.height}px`;
  const save = (format) => {
    const filename = chart.title.replace(/[^\w=]+/g, "-");
    const options = { format, filename, width: plot.clientWidth, height: chart.height, scale: format === "png" ? 3 : 1 };
    Plotly.downloadImage(plot, options);
  };
  const buttons = ["svg", "png"].map((format) =>
    element("button", { type: "button", title: "Save this chart", onclick: () => save(format) }, format.toUpperCase()),
  );
  return { plot, frame: element("figure", {}, plot, element("div", { className: "save" }, ...buttons)) };
}
