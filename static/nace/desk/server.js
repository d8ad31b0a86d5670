// Requests and the socket.

const SILENCE_MS = 25_000; // The server speaks at least every ten seconds.
const TIMEOUT_MS = 30_000;

export const $ = (selector, root = document) => root.querySelector(selector);

/** The element stays inert until it is put on the page, so a copy that is not used loads no image. */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content.firstElementChild;
}

/** Never throws: status 0 means that no answer came. */
export async function request(url, body) {
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await fetch(url, { method: body ? "POST" : "GET", body, signal });
    if (response.redirected) {
      location.reload(); // to the sign-in page
      return { status: 0, text: "" };
    }
    const isText = response.headers.get("Content-Type")?.startsWith("text/plain");
    return { status: response.status, ok: response.ok, isText, text: await response.text() };
  } catch {
    return { status: 0, text: "" };
  }
}

export function explain({ status, isText, text }) {
  if (isText) return text;
  if (status === 404) return "This is no longer there, or no longer yours to see.";
  if (status === 403) return "That was refused. Reload the page and try again.";
  return UNSURE;
}

/** Keeps a socket open for good. Each new one starts with a `ready` event. */
export function listen(onEvent, onLost, path = "/ws/inbox/") {
  let socket, silence, retry, failures = 0;

  function drop() {
    clearTimeout(silence);
    clearTimeout(retry);
    if (!socket) return;
    socket.onclose = socket.onmessage = null;
    socket.close();
  }

  function lost() {
    drop();
    onLost(failures);
    retry = setTimeout(open, Math.min(250 * 2 ** failures++, 4000) * (0.5 + Math.random()));
  }

  function open() {
    drop();
    socket = new WebSocket(`${location.origin.replace("http", "ws")}${path}`);
    silence = setTimeout(lost, SILENCE_MS);
    socket.onclose = lost;
    socket.onmessage = ({ data }) => {
      failures = 0;
      clearTimeout(silence);
      silence = setTimeout(lost, SILENCE_MS);
      onEvent(JSON.parse(data));
    };
  }

  addEventListener("offline", lost);
  addEventListener("online", open);
  open();
}

export const UNSURE = "The server did not answer properly, so this may not have gone through. Try again.";
