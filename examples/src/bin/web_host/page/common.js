// @ts-check
// Whatever the server sends enters the page as `textContent`, and so never as HTML.

/** @type {(selector: string, within?: ParentNode) => any} */
export const find = (selector, within = document) => within.querySelector(selector);

/** @type {(className: string, text?: string, tag?: string) => HTMLElement} */
export const element = (className, text = "", tag = "div") =>
  Object.assign(document.createElement(tag), { className, textContent: text });

/** @type {(problem?: {message: string}) => void} */
export const showProblem = (problem) => void (find("#problem").textContent = problem?.message ?? "");

/** @type {(milliseconds: number) => Promise<void>} */
export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/** @type {(milliseconds: number) => string} */
export const timeOf = (milliseconds) =>
  new Date(milliseconds).toLocaleString(undefined, { weekday: "short", hour: "numeric", minute: "2-digit" });

/** The server has answered, and has not done what was asked. */
export class Refusal extends Error {}

/** @type {(path: string, body?: object) => Promise<Response>} */
export async function request(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${sessionStorage.userKey}`, "content-type": "application/json" },
    body: JSON.stringify(body),
    cache: "no-store",
  });
  // A proxy answers so for a replica that it cannot reach.
  if (response.status > 500) throw new Error("The server cannot be reached.");
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

/**
 * Makes a request that is safe to repeat, and repeats it if no answer comes.
 * @type {(path: string, body: object) => Promise<Response>}
 */
export async function insist(path, body) {
  for (let attempt = 1; attempt <= 3; attempt += 1) {
    try {
      return await request(path, body);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      await pause(300 * attempt);
    }
  }
  throw new Error("That did not go through. Try again.");
}

/**
 * Over HTTP/1.1, all tabs share six connections. So only two requests of each kind may stay open,
 * and `work` is told whether its request is one of them.
 * @type {<T>(kind: string, work: (mayStayOpen: boolean) => Promise<T>) => Promise<T>}
 */
export function sharingConnections(kind, work) {
  /** @type {(place: number) => Promise<any>} */
  const tryPlace = (place) =>
    navigator.locks.request(`${kind} ${place}`, { ifAvailable: true }, (lock) =>
      lock || place === 2 ? work(lock !== null) : tryPlace(place + 1),
    );
  return document.hidden ? work(false) : tryPlace(1);
}

/**
 * Makes these the children of `parent`. Those that are in their place are not touched, so that they
 * keep the reader's selection and focus.
 * @type {(parent: Element, children: Element[]) => void}
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Text that has only grown is added to, which keeps a selection in it.
 * @type {(node: Element, text: string) => void}
 */
export function setText(node, text) {
  const shown = node.firstChild;
  if (shown instanceof Text && text.startsWith(shown.data)) shown.appendData(text.slice(shown.length));
  else node.textContent = text;
}

/**
 * Does `work` again and again. While it fails, as when the server restarts, the page says so.
 * @param {() => Promise<void>} work
 */
export async function forever(work) {
  let hasFailed = false;
  for (;;) {
    try {
      await work();
      if (hasFailed) showProblem();
      hasFailed = false;
    } catch (error) {
      hasFailed = true;
      showProblem(error instanceof Refusal ? error : { message: "Reconnecting…" });
      await pause(500);
    }
  }
}
