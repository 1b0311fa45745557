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

/** @type {(path: string, body?: object) => Promise<Response>} */
export async function request(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${sessionStorage.userKey}`, "content-type": "application/json" },
    body: JSON.stringify(body),
    cache: "no-store",
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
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
      showProblem(error instanceof TypeError ? { message: "Reconnecting…" } : /** @type {Error} */ (error));
      await pause(500);
    }
  }
}
