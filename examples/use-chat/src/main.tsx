import { generateId } from "ai";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

import { Chat } from "./Chat";
import "./style.css";

// The address names the chat, so that a reload or a second tab shows the same one.
const id = new URLSearchParams(location.search).get("chat") ?? generateId();
history.replaceState(null, "", `?${new URLSearchParams({ chat: id })}`);

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <Chat id={id} />
  </StrictMode>,
);
