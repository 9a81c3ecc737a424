// Building the page. A string only ever becomes a text node, so nothing from the cluster is markup.

/**
 * @typedef {Node | string | number | false | null | undefined} Item
 * @typedef {Item | {[index: number]: Content, length: number}} Content
 * @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Attributes
 */

const svgTags = new Set(['svg', 'path', 'line', 'text']);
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
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') Reflect.set(element, name, value);
    else if (value !== false && value !== undefined) setAttribute(element, name, value === true ? '' : String(value));
  }
  if (classes.length > 0) element.classList.add(...classes);
  for (const node of nodesOf(content)) element.append(node);
  return element;
}

/** @type {(element: Element, name: string, value: string) => void} */
function setAttribute(element, name, value) {
  // The content policy forbids the attribute, and allows the property.
  if (name === 'style' && element instanceof HTMLElement) element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @type {(node: Node) => string} */
const identityOf = node => `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') : ''}`;

/**
 * Gives parent this content by changing only what differs, which keeps focus, selection, scrolling and
 * half-typed input. A node takes the place of the next one with the same tag and data-key, wherever that is.
 * @param {Element} parent
 * @param {Content} content
 */
export function patch(parent, content) {
  const present = Map.groupBy([...parent.childNodes].reverse(), identityOf);
  const pairs = nodesOf(content).map(next => ({next, old: present.get(identityOf(next))?.pop()}));
  for (const unwanted of [...present.values()].flat()) unwanted.remove();
  let following = parent.firstChild;
  for (const {next, old} of pairs) {
    if (old === following) following = following?.nextSibling ?? null;
    else parent.insertBefore(old ?? next, following);
    if (old instanceof Element && next instanceof Element) update(old, next);
    else if (old && old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  }
}

/** @type {(old: Element, next: Element) => void} */
function update(old, next) {
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else setAttribute(old, name, value);
    // A control that has been touched no longer follows its attributes by itself.
    if (name === 'value' && old instanceof HTMLInputElement && old.value !== value) old.value = value ?? '';
    if (name === 'checked' || name === 'selected') Reflect.set(old, name, value !== null);
  }
  for (const name of handlers) Reflect.set(old, name, Reflect.get(next, name));
  const chosen = old instanceof HTMLSelectElement && !next.querySelector('[selected]') && old.selectedOptions.item(0);
  patch(old, [...next.childNodes]);
  // A new first option comes selected, and would replace the viewer's choice.
  if (chosen) chosen.selected = true;
}
