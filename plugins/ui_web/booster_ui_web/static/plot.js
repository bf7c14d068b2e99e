// A live line plot of the last two minutes.

import { fill, h, svg } from "./dom.js";

export const SPAN_S = 120;
export const GAP_S = 5; // the line breaks where two points are further apart

export class Plot {
  #now = h("div.row.wrap");
  #top = h("span.scale");
  #lines = svg("svg", { class: "lines", viewBox: `0 0 ${SPAN_S} 100`, preserveAspectRatio: "none", "aria-hidden": "true" });

  /** `series` has the label for each field of a point. */
  constructor(title, series, format) {
    Object.assign(this, { series: Object.entries(series), format });
    const axis = h("div.axis", {}, h("span", {}, "2 min ago"), h("span", {}, "now"));
    this.element = h("section.card.plot", { "aria-label": title }, h("h2", {}, title), this.#now, this.#top, this.#lines, axis);
  }

  /** A point may lack a field. Unless the last point `isCurrent`, the figures above the plot are blank. */
  show(points, nowS, isCurrent) {
    const top = roundUp(Math.max(1, ...points.flatMap((point) => this.series.map(([field]) => point[field] ?? 0))));
    const line = ([field], at) => {
      const known = points.filter((point) => field in point && nowS - point.time_s <= SPAN_S);
      const step = (point, index) => {
        const pen = index && point.time_s - known[index - 1].time_s < GAP_S ? "L" : "M";
        return `${pen}${(SPAN_S + point.time_s - nowS).toFixed(1)} ${(100 - (100 * point[field]) / top).toFixed(1)}h0`;
      };
      return svg("path", { class: `series-${at}`, d: known.map(step).join("") });
    };
    const legend = ([field, label], at) => {
      const value = isCurrent ? points.at(-1)?.[field] : undefined;
      return h(`span.legend.series-${at}`, {}, h("strong", {}, value === undefined ? "–" : this.format(value)), ` ${label}`);
    };
    fill(this.#lines, svg("path", { class: "grid", d: `M0 0H${SPAN_S}M0 50H${SPAN_S}M0 100H${SPAN_S}` }), this.series.map(line).reverse());
    fill(this.#now, this.series.map(legend));
    this.#top.textContent = top.toLocaleString("en");
  }
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].find((step) => step * unit >= value) * unit;
}
