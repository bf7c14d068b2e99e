// Changes as little of the page as will do, so that selections, scrolling and focus survive.

/** Makes `element`'s children from index `start` match those of `model`, moving nodes out of `model` as needed. */
export function patch(element, model, start = 0) {
  const [olds, wanted] = [[...element.childNodes].slice(start), [...model.childNodes]];
  for (const old of olds.slice(wanted.length)) old.remove();
  wanted.forEach((node, at) => {
    const old = olds[at];
    if (!old) element.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old instanceof Text && node instanceof Text && node.data.startsWith(old.data)) old.appendData(node.data.slice(old.length));
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else if (!(old instanceof HTMLButtonElement)) patch(old, node); // a button shows its own state
  });
}
