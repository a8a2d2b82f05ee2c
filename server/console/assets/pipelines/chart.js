// Line charts over time. The lines stretch with the page, and the labels are HTML so that they do not.
import { h } from "../lib/dom.js";
import { bytes, clock, compact, duration, rate } from "../lib/format.js";
import { rates } from "./status.js";

/**
 * @typedef {{name?: string, values: number[]}} Series a value is NaN where there is none
 * @typedef {{at?: number, move: (at?: number) => void}} Cursor how far across the charts the pointer is, from 0 to 1
 */

/**
 * @param {(Omit<Api.Sample, "time"> & {time: number})[]} history
 * @param {Cursor} cursor
 */
export function charts(history, cursor) {
  const samples = history.slice(1);
  const times = samples.map((sample) => sample.time);
  const flow = rates(history);
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    cursor.move(Math.min(1, Math.max(0, (cursor.at ?? 1) + step / Math.min(30, Math.max(times.length - 1, 1)))));
  };
  return h("div.charts", { tabindex: 0, role: "group", "aria-label": "Charts. The arrow keys go through their times.", onkeydown, onblur: () => cursor.move() },
    chart("Throughput", rate, times, cursor, [
      { name: "read", values: flow.map(({ read }) => read) },
      { name: "written", values: flow.map(({ written }) => written) },
    ]),
    chart("Latency", (seconds) => (seconds > 0 ? duration(seconds) : "–"), times, cursor, [{ values: samples.map((sample) => sample.latency_seconds || NaN) }]),
    chart("Lag", compact, times, cursor, [{ name: "records", values: samples.map((sample) => sample.lag) }]),
    chart("State size", bytes, times, cursor, [{ values: samples.map((sample) => sample.state_bytes) }]));
}

/**
 * @param {string} title
 * @param {(value: number) => string} spell
 * @param {number[]} times
 * @param {Cursor} cursor
 * @param {Series[]} series
 */
function chart(title, spell, times, cursor, series) {
  if (times.length < 2) {
    return h("section.card.chart", {}, h("h2", {}, title), h("div.plot.blank", {}, "Collecting samples…"));
  }
  const start = times[0];
  const end = times[times.length - 1];
  const xs = times.map((time) => (100 * (time - start)) / (end - start));
  const top = roundUp(Math.max(...series.flatMap(({ values }) => values.map((value) => value || 0))));
  const pointed = 100 * (cursor.at ?? 1);
  const shown = xs.reduce((best, x, i) => (Math.abs(x - pointed) < Math.abs(xs[best] - pointed) ? i : best), 0);
  /** @param {PointerEvent & {currentTarget: Element}} event */
  const onpointermove = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    cursor.move((clientX - left) / width);
  };
  return h("section.card.chart", {},
    h("h2", {}, title),
    h("div.readout", {}, series.map(({ name, values }, i) =>
      h("span", { class: series.length > 1 && `key series-${i}` }, h("b", {}, spell(values[shown])), name && ` ${name}`))),
    h("div.plot", { onpointermove, onpointerleave: () => cursor.move() },
      h("span.top", {}, spell(top)),
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title} over time` },
        h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        series.map(({ values }, i) => line(xs, values, top, i)),
        cursor.at !== undefined && h("path.cursor", { d: `M${xs[shown]} 0V100` }))),
    h("div.axis", {},
      h("span", {}, clock(start)),
      h("b", {}, cursor.at !== undefined && clock(times[shown])),
      h("span", {}, `${clock(end)} UTC`)));
}

/** @param {number[]} values */
export function sparkline(values) {
  const xs = values.map((_, i) => (100 * i) / (values.length - 1));
  return h("svg.sparkline", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.grid", { d: "M0 100H100" }),
    values.length > 1 && line(xs, values, roundUp(Math.max(...values)), 0));
}

/**
 * @param {number[]} xs
 * @param {number[]} values
 * @param {number} top
 * @param {number} colour
 */
function line(xs, values, top, colour) {
  // The line breaks off where there is no value.
  const starts = [...values.keys()].filter((i) => values[i] >= 0 && !(values[i - 1] >= 0));
  const pieces = starts.map((start) => {
    const end = [...values, NaN].findIndex((value, i) => i > start && Number.isNaN(value));
    const points = values.slice(start, end).map((value, i) => `${xs[start + i].toFixed(2)} ${(100 - (100 * value) / top).toFixed(2)}`).join("L");
    return { area: `M${xs[start]} 100L${points}V100Z`, line: `M${points}h0` };
  });
  return h("g", { class: `series-${colour}` },
    h("path.area", { d: pieces.map(({ area }) => area).join("") }),
    h("path.line", { d: pieces.map(({ line }) => line).join("") }));
}

/**
 * A round number a little above highest, for the top of an axis.
 * @param {number} highest
 */
function roundUp(highest) {
  if (highest <= 0) return 1;
  const unit = 10 ** Math.floor(Math.log10(highest));
  return unit * ([1.5, 2, 3, 4, 6, 8, 10].find((step) => step * unit > highest) ?? 10);
}
