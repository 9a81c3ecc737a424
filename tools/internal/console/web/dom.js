// Building the page. A string only ever becomes a text node, so nothing from the cluster is markup.

/**
 * @typedef {Node | string | number | false | null | undefined} Item
 * @typedef {Item | {[index: number]: Content, length: number}} Content
 * @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Attributes
 */

const svgTags = new Set(['svg', 'polyline', 'line', 'text']);
const handlers = ['onclick', 'oninput', 'onchange', 'onsubmit'];

/**
 * @param {Content} content
 * @returns {Node[]}
 */
function nodesOf(content) {
  if (Array.isArray(content)) return content.flatMap(nodesOf);
  if (content === false || content === null || content === undefined || content === '') return [];
  return [content instanceof Node ? content : document.createTextNode(String(content))];
}

/**
 * Makes an element from "tag.class.class".
 * @param {string} selector
 * @param {Attributes} attributes
 * @param {...Content} content
 */
export function el(selector, attributes = {}, ...content) {
  const [tag, ...classes] = selector.split('.').filter(Boolean);
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') Reflect.set(element, name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : String(value));
  }
  for (const node of nodesOf(content)) element.append(node);
  return element;
}

/**
 * Gives parent this content by changing only what differs, which keeps focus, selection, scrolling
 * and half-typed input. Elements whose data-key differs are never taken for one another.
 * @param {Element} parent
 * @param {Content} content
 */
export function patch(parent, content) {
  const wanted = nodesOf(content);
  const present = [...parent.childNodes];
  wanted.forEach((next, i) => {
    const old = present[i];
    if (!old) {
      parent.append(next);
    } else if (old instanceof Text && next instanceof Text) {
      if (old.data !== next.data) old.data = next.data;
    } else if (old instanceof Element && next instanceof Element && isSame(old, next)) {
      update(old, next);
    } else {
      old.replaceWith(next);
    }
  });
  present.slice(wanted.length).forEach(old => old.remove());
}

/** @type {(old: Element, next: Element) => boolean} */
const isSame = (old, next) => old.tagName === next.tagName && old.getAttribute('data-key') === next.getAttribute('data-key');

/** @type {(old: Element, next: Element) => void} */
function update(old, next) {
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const {name, value} of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of handlers) Reflect.set(old, name, Reflect.get(next, name));
  patch(old, [...next.childNodes]);
}
