import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { SWRConfig } from "swr";
import { Router } from "wouter";
import { useHashLocation } from "wouter/use-hash-location";
import { App } from "./app.tsx";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/components.css";
import "./styles/ladder.css";
import "./styles/duel.css";

// Hash routing, since a static host has no server-side routing.
createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <SWRConfig
      value={{ dedupingInterval: 500, onErrorRetry: (_error, _key, _config, retry) => setTimeout(retry, 3000) }}
    >
      <Router hook={useHashLocation}>
        <App />
      </Router>
    </SWRConfig>
  </StrictMode>,
);
