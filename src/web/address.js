// What is chosen is kept in the address, as in #lock=2&step=14, for a reload or a link.

// Each value is a number, or undefined.
function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const number = (name) => /^\d+$/.test(fields.get(name)) ? Number(fields.get(name)) : undefined;
  return { id: number("lock") ?? number("reason"), step: number("step") };
}

function writeAddress(fields) {
  const known = Object.entries(fields).filter(([, value]) => value !== undefined);
  try {
    history.replaceState(null, "", `#${new URLSearchParams(known)}`);
    // The page finds its own place from the address, which the browser would then undo.
    history.scrollRestoration = "manual";
  } catch {
    // A sandboxed frame may have no address, and browsers limit how often one changes.
  }
}
