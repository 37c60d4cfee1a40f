// Asks for the page again each second and patches what differs, so the scroll position, the focus
// and open folds all stay.
"use strict";

/**
 * @param {Node} shown
 * @param {Node} fresh
 * @returns {void}
 */
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element) || shown.tagName !== fresh.tagName) {
    shown.parentNode?.replaceChild(fresh, shown);
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const [olds, news] = [[...shown.childNodes], [...fresh.childNodes]];
  news.forEach((node, index) => (olds[index] ? patch(olds[index], node) : shown.append(node)));
  olds.slice(news.length).forEach((node) => node.remove());
}

/**
 * @param {string} last The page as it was last sent.
 * @returns {Promise<void>}
 */
async function follow(last) {
  const html = document.hidden
    ? last
    : await fetch(location.href, { signal: AbortSignal.timeout(10000) })
        .then((answer) => (answer.ok ? answer.text() : ""))
        .catch(() => "");
  document.documentElement.classList.toggle("offline", !html && !document.hidden);
  if (html && html !== last) {
    const fresh = new DOMParser().parseFromString(html, "text/html");
    document.title = fresh.title;
    patch(document.body, fresh.body);
  }
  setTimeout(follow, 1000, html);
}

setTimeout(follow, 1000, "");
