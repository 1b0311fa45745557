// @ts-check
// The manager's inbox: every call that waits, in any customer's chat.

import { find, forever, pause, request, showProblem } from "./common.js";

/**
 * @typedef {{id: string, revision: number, reason: string, arguments: {order: number, dollars: number}}} PendingCall
 * @typedef {{chat: string, about: {user: string, title: string}, call: PendingCall}} Item
 */

export function showInbox() {
  find("#place").textContent = "Inbox";
  find("#inbox").hidden = false;
  /** @type {Map<string, HTMLElement>} A card stays as it is, since somebody may be typing in it. */
  const cards = new Map();
  forever(async () => {
    /** @type {Item[]} */
    const items = await (await request("/inbox")).json();
    const waiting = new Map(items.map((item) => [JSON.stringify(item), item]));
    for (const [key, card] of cards) {
      if (waiting.has(key)) continue;
      card.remove();
      cards.delete(key);
    }
    for (const [key, item] of waiting) {
      if (!cards.has(key)) cards.set(key, find("#requests").appendChild(makeCard(item)));
    }
    await pause(1000);
  });
}

/** @type {(item: Item) => HTMLElement} */
function makeCard({ chat, about, call }) {
  const card = find("#request").content.firstElementChild.cloneNode(true);
  find(".customer", card).textContent = about.user;
  find(".quote", card).textContent = `“${about.title}”`;
  find(".question", card).textContent = call.reason;
  card.elements.dollars.value = call.arguments.dollars;
  card.onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const isApproved = event.submitter?.getAttribute("value") === "approve";
    const dollars = isApproved ? card.elements.dollars.valueAsNumber : null;
    request("/inbox", { chat, call: call.id, revision: call.revision, dollars }).then(() => showProblem(), showProblem);
  };
  return card;
}
