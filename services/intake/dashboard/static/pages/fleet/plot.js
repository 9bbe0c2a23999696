// A plot over time. The drawing stretches to its card, and the text around it is ordinary text, which does not.

import { fill, h, svg } from '../../lib/dom.js';
import { card } from '../../lib/parts.js';

/** @typedef {{median_ms: number, p95_ms: number}} Quantiles */
/** @typedef {{start: string, end: string, succeeded: number, failed: number, stopped: number, latency?: Quantiles, queueing?: Quantiles}} Period */
/** @typedef {{name: string, colour: string, value: (period: Period) => number | undefined}} Series */

const height = 100;
const [second, minute, hour] = [1000, 60_000, 3_600_000];

/**
 * Gives the top of an axis, which is round and has a round half.
 * @param {number} most
 * @param {boolean} isTime
 */
function ceiling(most, isTime) {
  const unit = (isTime && [hour, minute, second].find((each) => most > each)) || 1;
  const decade = 10 ** Math.floor(Math.log10(Math.max(most / unit, 1)));
  return unit * decade * ([2, 4, 6, 8].find((step) => step * decade * unit >= most) ?? 10);
}

/**
 * @param {string} time
 * @param {boolean} [exact]
 */
const clock = (time, exact) => new Date(time).toLocaleTimeString(undefined, { hourCycle: 'h23', hour: '2-digit', minute: '2-digit', second: exact ? '2-digit' : undefined });

export class Plot {
  /** @type {Period[]} */
  #periods = [];
  /** @type {Period | undefined} */
  #whole;
  /** The period that the legend reads out, or -1 for the whole window. */
  #at = -1;
  #form;
  #format;
  #series;
  #legend = h('div.plot-legend');
  #scale = h('div.plot-scale', { 'aria-hidden': 'true' });
  #times = h('div.plot-times', { 'aria-hidden': 'true' });
  #marks = svg('g');
  #cursor = svg('rect.plot-cursor', { y: 0, height, width: 1, x: -9 });
  #drawing = svg('svg', { preserveAspectRatio: 'none', 'aria-hidden': 'true' }, this.#cursor, this.#marks);
  #nothing = h('span.muted', { hidden: true }, 'Nothing in this time');

  /**
   * @param {string} title
   * @param {string} subject
   * @param {'bars' | 'lines'} form Bars are counts, and are stacked. Lines are durations.
   * @param {(value: number) => string} format
   * @param {Series[]} series
   */
  constructor(title, subject, form, format, series) {
    this.#form = form;
    this.#format = format;
    this.#series = series;
    const area = h('div.plot-area', {
      tabindex: 0, role: 'group', 'aria-label': `${title}. The arrow keys read out each period.`,
      onpointermove: (event) => {
        const { left, width } = area.getBoundingClientRect();
        this.#read(Math.floor((/** @type {PointerEvent} */ (event).clientX - left) / width * this.#periods.length));
      },
      onkeydown: (event) => {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[/** @type {KeyboardEvent} */ (event).key];
        if (step) this.#read(this.#at < 0 ? this.#periods.length - 1 : Math.max(this.#at + step, 0));
      },
      onpointerleave: () => this.#read(-1),
      onfocus: () => { this.#legend.ariaLive = 'polite'; },
      onblur: () => { this.#legend.ariaLive = null; this.#read(-1); },
    }, this.#drawing, this.#nothing);
    this.element = card([title, h('span.muted.small', subject)], h('div.body.plot', this.#scale, area, this.#times, this.#legend));
  }

  /**
   * @param {Period[]} periods
   * @param {Period} whole
   */
  show(periods, whole) {
    [this.#periods, this.#whole] = [periods, whole];
    const values = periods.map((period) => this.#series.map(({ value }) => value(period)));
    const bars = this.#form === 'bars';
    const top = ceiling(Math.max(...values.map((each) => each.reduce((/** @type {number} */ a, b = 0) => (bars ? a + b : Math.max(a, b)), 0))), !bars);
    const scaled = values.map((each) => each.map((value) => value && value / top * height));

    this.#drawing.setAttribute('viewBox', `0 0 ${periods.length} ${height}`);
    fill(this.#marks, this.#series.map(({ colour }, n) =>
      svg(`path.plot-${this.#form}`, { d: bars ? stacked(scaled, n) : line(scaled.map((each) => each[n])), style: { color: colour } })).reverse());
    this.#nothing.hidden = values.flat().some((value) => (bars ? value : value !== undefined));
    fill(this.#scale, this.#nothing.hidden && [top, top / 2].map((value) => h('span', this.#format(value))).concat(h('span', '0')));
    fill(this.#times, [whole.start, periods[periods.length / 2].start, whole.end].map((time) => h('span', clock(time))));
    this.#read(this.#at);
  }

  /** @param {number} at */
  #read(at) {
    this.#at = Math.min(at, this.#periods.length - 1);
    const period = this.#periods[this.#at] ?? this.#whole;
    if (!period) return;
    this.#cursor.setAttribute('x', `${this.#at < 0 ? -9 : this.#at}`);
    fill(this.#legend, this.#series.map(({ name, colour, value }) => {
      const amount = value(period);
      return h('span', h('i', { style: { background: colour } }), name, ' ', h('strong', amount === undefined ? '–' : this.#format(amount)));
    }));
    if (period === this.#whole) this.#times.removeAttribute('data-period');
    else {
      const exact = Date.parse(period.end) - Date.parse(period.start) < minute;
      this.#times.dataset.period = `${clock(period.start, exact)} to ${clock(period.end, exact)}`;
      this.#legend.append(h('span.unseen', this.#times.dataset.period));
    }
  }
}

/**
 * Draws one series on top of those before it.
 * @param {(number | undefined)[][]} heights
 * @param {number} n
 */
function stacked(heights, n) {
  return heights.map((each, x) => {
    const below = each.slice(0, n).reduce((/** @type {number} */ a, b = 0) => a + b, 0);
    return each[n] ? `M${x + 0.1} ${height - below}h0.8v${-each[n]}h-0.8z` : '';
  }).join('');
}

/**
 * Leaves a gap where nothing was measured. A point on its own is a dash.
 * @param {(number | undefined)[]} heights
 */
function line(heights) {
  return heights.map((y, x) => (y === undefined ? '' : `${heights[x - 1] === undefined ? 'M' : 'L'}${x + 0.25} ${height - y}h0.5`)).join('');
}
