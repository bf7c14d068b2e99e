// The address after "#": a view's name, and for a conversation its id, as in "#chat/12-34".

export function currentRoute() {
  const [view, id = ""] = location.hash.slice(1).split("/");
  try {
    return { view, id: decodeURIComponent(id) };
  } catch {
    return { view, id }; // a mistyped address, which names no conversation
  }
}

export const chatHash = (id) => (id ? `#chat/${encodeURIComponent(id.toWellFormed())}` : "#chat");
