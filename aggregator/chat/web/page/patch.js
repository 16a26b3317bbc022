// Brings what is on show up to date in place, so that focus, selection and scroll stay where they are.
// Elements are made anew for each update and only compared, so they must have no listeners of their own.

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// Only the characters that differ, so that a selection of the others stays.
function patchText(node, text) {
  const old = node.data;
  if (old === text) return;
  const most = Math.min(old.length, text.length);
  let [start, end] = [0, 0];
  while (start < most && old[start] === text[start]) start++;
  while (end < most - start && old.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

function patchNode(old, next) {
  if (old instanceof Text) return patchText(old, next.data);
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (!("own" in old.dataset)) patch(old, [...next.childNodes]); // else something else fills it
}

// Elements with the same tag and `data-key` are the same thing.
export function patch(parent, ...children) {
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const wanted = children.flat(Infinity).filter(Boolean).map((next) => {
    const old = unused.get(keyOf(next))?.shift();
    if (old) patchNode(old, next);
    return old ?? next;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  // To move an element takes its focus away, so the others move around it.
  const focused = (node) => node.contains(document.activeElement);
  wanted.forEach((node, index) => {
    if (focused(node)) while (parent.childNodes[index] !== node) parent.childNodes[index].remove();
    else if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}
