// Recorded text reaches the document only as text nodes, through `element` and `textContent`.

export const byId = (id) => document.getElementById(id);

// Children that are missing or false are left out.
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== undefined && child !== null && child !== false));
  return node;
}

export function button(label, onclick) {
  return Object.assign(element("button", "", label), { type: "button", onclick });
}

// Gives a node its text, and hides it if there is none.
export function say(node, text) {
  node.textContent = text ?? "";
  node.hidden = !text;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
