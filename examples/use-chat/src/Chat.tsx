import { type ReactElement, useLayoutEffect, useRef, useState } from "react";

import type { Message } from "./api";
import { Composer } from "./Composer";
import { MessageView } from "./MessageView";
import { useStoredChat } from "./useStoredChat";

export function Chat({ id }: { id: string }): ReactElement {
  const chat = useStoredChat(id);
  const [edited, setEdited] = useState<Message>();
  const last = chat.messages.at(-1);

  // The log follows a reply unless the reader has scrolled up.
  const log = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) log.current?.scrollTo(0, log.current.scrollHeight);
  });

  return (
    <>
      <header>
        <h1>
          Juniper <span>Bookings</span>
        </h1>
        <a href="?">New chat</a>
      </header>
      {chat.problem && <p role="alert">{chat.problem}</p>}
      <div
        role="log"
        aria-busy={chat.isAnswering || !chat.isLoaded}
        ref={log}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          isAtEnd.current = scrollHeight - scrollTop - clientHeight < 40;
        }}
      >
        {chat.isLoaded && !last && <p className="welcome">Ask for a table, or send a photo of a dish.</p>}
        {chat.messages.map((message) => (
          <MessageView key={message.id} message={message} chat={chat} onEdit={() => setEdited(message)} />
        ))}
        {chat.isAnswering && <div className="typing" role="status" aria-label="Answering" />}
        {last && !chat.isAnswering && (
          <button className="quiet again" onClick={chat.regenerate}>
            {last.metadata?.stop === "failed" ? "Try again" : "Regenerate"}
          </button>
        )}
      </div>
      <Composer
        chat={chat}
        edited={edited}
        onEditEnd={() => setEdited(undefined)}
        onSend={() => (isAtEnd.current = true)}
      />
    </>
  );
}
