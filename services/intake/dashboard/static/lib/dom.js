// Builds the page. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {{[index: number]: Child, length: number, flat: Function}} Children A list, which may hold others. */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void) | Record<string, string>>} Attributes */
/** @typedef {'good' | 'bad' | 'warn' | 'info' | 'neutral'} Tone */

// Controls, and characters that are unseen or reorder their neighbours. Tabs and line feeds are neither.
const hidden = /(?![\t\n])[\p{Cc}\p{Bidi_Control}\u00ad\u180e\u200b\u2028\u2029\u2060-\u2064\ufeff\u{e0000}-\u{e007f}]/gu;

/**
 * Spells out the characters with which text could pass for other text. Every string that is drawn goes through it.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(hidden, (c) => `‹U+${(c.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0')}›`);
}

/**
 * Makes an element: h('a.button.primary', {href, onclick}, 'Text'). The attributes may be left out. One that is false
 * or absent is not set; `style` is an object of CSS properties, since the page's policy forbids the attribute.
 * @param {string} name A tag, and classes after dots.
 * @param {...(Attributes | Child)} rest
 */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split('.');
  return build(document.createElement(tag), classes, rest);
}

/**
 * Is h for the elements of a drawing.
 * @param {string} name
 * @param {...(Attributes | Child)} rest
 */
export function svg(name, ...rest) {
  const [tag, ...classes] = name.split('.');
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), classes, rest);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {string[]} classes
 * @param {(Attributes | Child)[]} rest
 */
function build(element, classes, rest) {
  const attributes = /** @type {Attributes} */ (rest[0]?.constructor === Object ? rest.shift() : {});
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') {
      element.addEventListener(name.slice('on'.length), value);
    } else if (value && typeof value === 'object') {
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    } else if (value !== false && value != null) {
      element.setAttribute(name, value === true ? '' : visible(String(value)));
    }
  }
  if (classes.length) element.classList.add(...classes);
  append(element, /** @type {Child} */ (rest));
  return element;
}

/**
 * @param {Element | DocumentFragment} parent
 * @param {Child} child
 */
export function append(parent, child) {
  if (Array.isArray(child)) child.forEach((each) => append(parent, each));
  else if (child instanceof Node) parent.append(child);
  else if (child || child === 0) parent.append(visible(String(child)));
}

/**
 * Replaces an element's children. If the focus was on one with a data-key, it moves to the new one with that key, so
 * that live updates do not throw a keyboard's user back to the top.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute('data-key');
  const fragment = document.createDocumentFragment();
  append(fragment, children);
  parent.replaceChildren(fragment);
  if (key) /** @type {HTMLElement | null} */ (parent.querySelector(`[data-key="${CSS.escape(key)}"]`))?.focus({ preventScroll: true });
}
