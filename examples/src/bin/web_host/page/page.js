// @ts-check
// Signs the user in, and shows a customer the chat and a manager the inbox.

import { showChat } from "./chat.js";
import { showInbox } from "./inbox.js";
import { find, request, showProblem } from "./common.js";

// A sign-in link ends with the user's key, which is kept for this tab and taken out of the address.
// A new tab gets the last key that was used for its side, so a customer and a manager can share a browser.
const side = new URLSearchParams(location.search).has("inbox") ? "managerKey" : "customerKey";
sessionStorage.userKey = location.hash.slice(1) || sessionStorage.userKey || localStorage[side] || "";
history.replaceState(null, "", location.pathname + location.search);
// Pasting another user's link into this tab may change no more than the fragment.
onhashchange = () => location.reload();

async function start() {
  /** @type {{name: string, is_manager: boolean}} */
  const user = await (await request("/user")).json();
  find("#user").textContent = user.name;
  localStorage[user.is_manager ? "managerKey" : "customerKey"] = sessionStorage.userKey;
  if (user.is_manager) showInbox();
  else showChat();
}

start().catch(showProblem);
