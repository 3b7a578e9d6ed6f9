// Each function turns the measured cells that pass the filters into charts. A chart is drawn only when shown.

const PRECISIONS = ["fp64", "fp32", "tf32", "mixed", "fp16", "bf16", "int8"];
// Paul Tol's light palette, kept apart from the frameworks' colours.
const PHASE_COLOURS = ["#77AADD", "#EE8866", "#EEDD88", "#44BB99", "#FFAABB", "#99DDFF", "#BBCC33", "#AAAA00"];
const LINE_CHART_HEIGHT = 360;

const workloadKey = (cell) => [cell.problem, cell.problem_version, cell.params, cell.batch_size, cell.precision];
const rivals = (cells) => groups(cells, (cell) => workloadKey({ ...cell, precision: null }));
const choiceNames = (cells) => {
  const mixed = cells.some((cell) => cell.precision !== cells[0].precision);
  return cells.map((cell) => (mixed ? `${cell.name} · ${cell.precision}` : cell.name));
};
const entrants = (cells) => groups(cells, (cell) => cell.name);
const barChartHeight = (count) => 112 + 28 * Math.max(count, 2);
const hover = (cell, ...more) => lines(cell.name, cell.workload, ...more, doubts(cell).join(", "));
const timeHover = (cell, ...more) =>
  hover(cell, ...more, `${seconds(cell.time_s)} per step`, interval(cell) && `95% interval ${interval(cell)}`);

// The values stand in a column at the right, where no bar or interval runs into them.
function valueColumn(texts) {
  return texts.map((text, y) => ({ text, y, x: 1, xref: "paper", xanchor: "left", xshift: 6, showarrow: false }));
}

// The host's drift moves rivals alike, so their bars carry only the uncertainty of the ratio to the fastest.
function withRatioInterval(cell) {
  const { ratio, low, high } = cell.in_group;
  return { ...cell, time_ci_low_s: low && (cell.time_s * low) / ratio, time_ci_high_s: high && (cell.time_s * high) / ratio };
}

function ranked(cells, { value, format, title, more = false, timed = false, rated = false }) {
  const draw = () => {
    // A paired ratio is against one cell, and a filter may have hidden that.
    const paired = (timed || rated) && cells.every((cell) => cells.some((other) => other.cell_id === cell.in_group?.best));
    const order = paired ? (cell) => cell.in_group.ratio : value;
    const sorted = cells.toSorted((a, b) => (more && !paired ? order(b) - order(a) : order(a) - order(b)));
    const values = sorted.map(value);
    const log = needsLog(values);
    const uncertain = paired ? withRatioInterval : (cell) => cell;
    const extent = timed ? errorBars(sorted.map(uncertain)).extent : values;
    const traces = sorted.map((cell, position) => {
      const common = {
        x: [value(cell)],
        y: [position],
        ...(timed && { error_x: { ...errorBars([uncertain(cell)]).bars, color: INK } }),
        hoverinfo: "text",
        hovertext: timed ? timeHover(cell) : hover(cell, format(value(cell))),
      };
      const color = colour(cell);
      const pattern = { shape: PATTERNS[variantIndex(cell)], bgcolor: color, fgcolor: "#fff", solidity: 0.1 };
      // A bar's length means nothing on a log scale, which has no zero.
      return log
        ? { ...common, type: "scatter", mode: "markers", marker: { color, size: 12, symbol: symbol(cell) } }
        : { ...common, type: "bar", orientation: "h", width: 0.68, marker: { color, pattern } };
    });
    const texts = sorted.map((cell, rank) => {
      const ratio = paired ? standing(cell.in_group) : `${digits(values[rank] / values[0])}×`;
      const relative = rank ? `  <span style="color:${QUIET}">${ratio}</span>` : "";
      return `<b>${format(values[rank])}</b>${timed && doubts(cell).length ? "*" : ""}${relative}`;
    });
    const starred = timed ? distinct(sorted.flatMap(doubts)) : [];
    const xaxis = valueAxis(title, extent, format, { log });
    if (starred.length) xaxis.title.text += `      * ${plain(shorten(starred.join(", "), 40))}`;
    const yaxis = labelAxis(choiceNames(sorted), { range: [sorted.length - 0.5, -0.5], showgrid: log, gridcolor: GRID });
    const annotations = valueColumn(texts);
    return { traces, layout: { xaxis, yaxis, annotations, barmode: "overlay", showlegend: false, margin: { r: paired ? 190 : 122 } } };
  };
  return { ...describe(cells), height: barChartHeight(cells.length), weight: cells.length, draw };
}

function speedCharts(cells) {
  const measure = { value: (cell) => cell.time_s, format: seconds, title: "time per step", timed: true };
  return rivals(cells).map((group) => {
    if (distinct(group.map((cell) => cell.streams ?? 1)).length === 1) return ranked(group, measure);
    const title = `${group[0].rate_unit} of all streams, more is better`;
    return ranked(group, { value: (cell) => cell.rate, format: amount, title, more: true, rated: true });
  });
}

function tradeOffCharts(cells) {
  const loads = (own) => distinct(own.map((cell) => `${cell.batch_size} ${cell.streams ?? 1}`)).length > 1;
  // Calls per second at different batch sizes are not the same work.
  const key = (cell) => workloadKey({ ...cell, precision: null, batch_size: cell.rate_unit === "calls/s" && cell.batch_size });
  return groups(cells, key).filter(loads).map((group) => {
    const draw = () => {
      const names = choiceNames(group);
      const precisions = distinct(group.map((cell) => cell.precision));
      const traces = groups(group.map((cell, i) => ({ cell, name: names[i] })), ({ name }) => name).map((points) => {
        const own = points.map(({ cell }) => cell).sort((a, b) => a.batch_size - b.batch_size);
        const style = lineStyle(own[0]);
        style.marker.symbol += ["", "-open", "-open-dot"][precisions.indexOf(own[0].precision) % 3];
        style.marker.size += 4 * Math.log2(own[0].streams ?? 1);
        const hovertext = own.map((cell) => timeHover(cell, `${amount(cell.rate)} ${cell.rate_unit}`));
        const name = plain(shorten(points[0].name, 40));
        return { ...style, name, x: own.map((cell) => cell.time_s), y: own.map((cell) => cell.rate), hovertext };
      });
      const axis = (title, values, format) => valueAxis(title, values, format, { log: needsLog(values) });
      const xaxis = axis("latency of a call", group.map((cell) => cell.time_s), seconds);
      return { traces, layout: { xaxis, yaxis: axis(group[0].rate_unit, group.map((cell) => cell.rate), amount) } };
    };
    return { ...describe(group), height: LINE_CHART_HEIGHT + 60, weight: group.length, draw };
  });
}

function phaseCharts(cells) {
  return rivals(cells.filter((cell) => cell.phases.length)).map((group) => {
    const draw = () => {
      const sorted = group.toSorted((a, b) => a.time_s - b.time_s);
      const names = distinct(sorted.flatMap((cell) => cell.phases.map(([name]) => name)));
      const spent = sorted.map((cell) => cell.phases.reduce((sum, [, time]) => sum + time, 0));
      // The phase pass has its own step time, as it waits for the device at each boundary.
      const rest = sorted.map((cell, i) => Math.max(cell.time_s * (cell.phase_inflation ?? 1) - spent[i], 0));
      const totals = spent.map((time, i) => time + rest[i]);
      const shares = needsLog(totals);
      const scaled = (time, i) => (shares ? (100 * time) / totals[i] : time);
      const y = sorted.map((_, position) => position);
      const layer = (name, times, color) => ({
        type: "bar",
        orientation: "h",
        name: plain(shorten(name, 30)),
        x: times.map(scaled),
        y,
        width: 0.68,
        marker: { color, line: { color: "#fff", width: 0.5 } },
        hoverinfo: "text",
        hovertext: sorted.map((cell, i) => hover(cell, `${name}: ${seconds(times[i])} per step`)),
      });
      const traces = names.map((name, index) => {
        const times = sorted.map((cell) => new Map(cell.phases).get(name) ?? 0);
        return layer(name, times, PHASE_COLOURS[index % PHASE_COLOURS.length]);
      });
      if (rest.some((time, i) => time > 0.005 * totals[i])) traces.push(layer("in no phase", rest, "#DDDDDD"));
      const headline = sorted.map((cell, i) => scaled(cell.time_s, i));
      traces.push({
        type: "scatter",
        mode: "markers",
        name: "time per step",
        x: headline,
        y,
        marker: { symbol: "line-ns-open", size: 16, color: INK, line: { width: 2 } },
        hoverinfo: "text",
        hovertext: sorted.map((cell) => timeHover(cell)),
      });
      const extent = [...totals.map(scaled), ...headline];
      const layout = {
        barmode: "stack",
        xaxis: shares ? valueAxis("share of the time", extent, (tick) => `${tick}%`) : valueAxis("time", extent, seconds),
        yaxis: labelAxis(choiceNames(sorted), { range: [sorted.length - 0.5, -0.5] }),
        annotations: valueColumn(sorted.map((cell) => `<b>${seconds(cell.time_s)}</b>`)),
        margin: { r: 74 },
      };
      return { traces, layout };
    };
    return { ...describe(group), height: barChartHeight(group.length) + 44, weight: group.length, draw };
  });
}

function scaling(cells, xTitle, x, throughput) {
  const itemUnit = throughput && cells.every((cell) => cell.items_per_s && cell.item_unit === cells[0].item_unit) && cells[0].item_unit;
  const scale = (cell, time) => (itemUnit ? (cell.items_per_s * cell.time_s) / time : time);
  const draw = () => {
    const traces = entrants(cells).map((own) => {
      const sorted = own.toSorted((a, b) => x(a) - x(b));
      return {
        ...lineStyle(own[0]),
        x: sorted.map(x),
        y: sorted.map((cell) => scale(cell, cell.time_s)),
        error_y: { ...errorBars(sorted, scale).bars, color: colour(own[0]) },
        hovertext: sorted.map((cell) => timeHover(cell, itemUnit && `${amount(cell.items_per_s)} ${itemUnit}/s`)),
      };
    });
    const values = traces.flatMap((trace) => trace.y);
    const sizes = distinct(cells.map(x)).sort((a, b) => a - b);
    const logX = sizes[0] > 0 && sizes.at(-1) / sizes[0] >= 4;
    const size = (value) => value.toLocaleString("en", { maximumSignificantDigits: 12 });
    const xaxis = { title: { text: plain(xTitle + (logX ? " (log scale)" : "")), standoff: 8, font: { size: 12, color: QUIET } } };
    Object.assign(xaxis, { type: logX ? "log" : "linear", gridcolor: GRID, zeroline: false, automargin: true, fixedrange: true });
    if (sizes.length <= 12) Object.assign(xaxis, { tickvals: sizes, ticktext: sizes.map(size) });
    const log = needsLog(values) || (logX && largest(values) / smallest(values) >= 4);
    const { extent } = errorBars(cells, scale);
    const yaxis = itemUnit ? valueAxis(`${itemUnit} per second`, extent, amount, { log }) : valueAxis("time per step", extent, seconds, { log });
    return { traces, layout: { xaxis, yaxis } };
  };
  return { ...describe(cells), height: LINE_CHART_HEIGHT, weight: cells.length, draw };
}

const varies = (cells, value) => entrants(cells).some((own) => distinct(own.map(value)).length > 1);

function batchCharts(cells) {
  const size = (cell) => cell.batch_size;
  return groups(cells, (cell) => workloadKey({ ...cell, batch_size: null }))
    .filter((group) => varies(group, size))
    .map((group) => scaling(group, "batch size", size, true));
}

function sizeCharts(cells) {
  return groups(cells, (cell) => cell.problem).flatMap((own) =>
    own[0].axes.flatMap((axis) => {
      const size = (cell) => cell.params[axis];
      const others = (cell) => cell.axes.filter((name) => name !== axis).map((name) => cell.params[name]);
      return groups(own.filter((cell) => typeof size(cell) === "number"), (cell) => workloadKey({ ...cell, params: others(cell) }))
        .filter((group) => varies(group, size))
        .map((group) => scaling(group, axis, size, false));
    }),
  );
}

function precisionCharts(cells) {
  return rivals(cells).filter((group) => varies(group, (cell) => cell.precision)).map((group) => {
    const draw = () => {
      const used = PRECISIONS.filter((precision) => group.some((cell) => cell.precision === precision));
      const all = entrants(group);
      // Side by side within each precision, so that equal values do not hide each other.
      const offset = (rank) => (rank - (all.length - 1) / 2) * Math.min(0.16, 0.7 / all.length);
      const dots = (own, rank, value) => ({
        ...lineStyle(own[0]),
        mode: "markers",
        marker: { color: colour(own[0]), size: 9, symbol: symbol(own[0]) + ["", "-open", "-open-dot"][variantIndex(own[0]) % 3] },
        legendgroup: String(rank),
        x: own.map((cell) => used.indexOf(cell.precision) + offset(rank)),
        y: own.map(value),
        hovertext: own.map((cell) => timeHover(cell, typeof cell.check_error === "number" && `error ${exponential(cell.check_error)}`)),
      });
      const traces = all.map((own, rank) => ({
        ...dots(own, rank, (cell) => cell.time_s),
        error_y: { ...errorBars(own).bars, color: colour(own[0]) },
      }));
      const log = needsLog(group.map((cell) => cell.time_s));
      const layout = { xaxis: labelAxis(used), yaxis: valueAxis("time per step", errorBars(group).extent, seconds, { log }) };
      const errors = group.map((cell) => cell.check_error).filter((error) => error > 0);
      if (errors.length) {
        const axis = valueAxis("error", [smallest(errors) / 4, largest(errors) * 4], exponential, { log: true });
        // A log scale has no zero, so an exact result gets a line of its own below the smallest error.
        const exact = smallest(errors) / 1000;
        if (group.some((cell) => cell.check_error === 0)) {
          axis.range[0] = Math.log10(exact / 5);
          axis.tickvals.unshift(exact);
          axis.ticktext.unshift("exact");
        }
        const error = (cell) => (cell.check_error === 0 ? exact : (cell.check_error ?? null));
        traces.push(...all.map((own, rank) => ({ ...dots(own, rank, error), xaxis: "x2", yaxis: "y2", showlegend: false })));
        layout.xaxis.domain = [0, 0.48];
        layout.xaxis2 = labelAxis(used, { domain: [0.52, 1], anchor: "y2" });
        layout.yaxis2 = { ...axis, anchor: "x2", side: "right" };
      }
      return { traces, layout };
    };
    return { ...describe(group), height: LINE_CHART_HEIGHT, weight: group.length, draw };
  });
}

function energyCharts(cells) {
  return rivals(cells.filter((cell) => cell.energy_j > 0)).map((group) => {
    if (group.every((cell) => cell.gflop_per_joule > 0)) {
      return ranked(group, { value: (cell) => cell.gflop_per_joule, format: amount, title: "GFLOP per joule, more is better", more: true });
    }
    if (group.every((cell) => cell.items_per_joule > 0)) {
      const title = `${group[0].item_unit ?? "items"} per joule, more is better`;
      return ranked(group, { value: (cell) => cell.items_per_joule, format: amount, title, more: true });
    }
    return ranked(group, { value: (cell) => cell.energy_j, format: joules, title: "energy per step" });
  });
}

function memoryCharts(cells) {
  const kinds = [["peak_device_bytes", "peak device memory"], ["peak_host_bytes", "peak host memory"]];
  return kinds.flatMap(([column, title]) =>
    rivals(cells.filter((cell) => cell[column] > 0)).map((group) => ranked(group, { value: (cell) => cell[column], format: bytes, title })),
  );
}
