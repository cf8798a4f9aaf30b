// Fallbacks for content that is loading, missing or unreadable.
import { Component, type ReactNode } from "react";
import { Link } from "wouter";

interface AsyncContentProps<Value> {
  query: { data: Value | undefined; error?: Error | undefined };
  children(value: Value): ReactNode;
}

export function AsyncContent<Value>({ query, children }: AsyncContentProps<Value>) {
  if (query.data !== undefined) return children(query.data);
  if (query.error)
    return <Notice tone="error">The records could not be read ({query.error.message}). Trying again…</Notice>;
  return <div className="loading" role="status" aria-label="Loading" />;
}

export function EmptyState({ children }: { children: ReactNode }) {
  return <p className="empty">{children}</p>;
}

export function Notice({ tone, children }: { tone: "error" | "warning" | "neutral"; children: ReactNode }) {
  return <p className={`notice ${tone}`}>{children}</p>;
}

export function NotFound({ resource }: { resource: string }) {
  return (
    <div className="empty-page">
      <title>Not found · Tiltyard</title>
      <h1>There is no such {resource}</h1>
      <p>
        It may not be published yet. <Link href="/">Go to the front page</Link>.
      </p>
    </div>
  );
}

/** Confines a render error, such as one from a malformed record, to one view. */
export class ErrorBoundary extends Component<{ children: ReactNode }, { error?: Error }> {
  override state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  override render() {
    const { error } = this.state;
    return error ? <Notice tone="error">This could not be shown: {error.message}</Notice> : this.props.children;
  }
}
