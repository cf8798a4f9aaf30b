const STORAGE_KEY = "tiltyard-theme";

// `localStorage` throws when storage is blocked. The selected theme then lasts until the page is closed.
try {
  document.documentElement.dataset.theme = localStorage.getItem(STORAGE_KEY) ?? "";
} catch {}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  try {
    localStorage.setItem(STORAGE_KEY, dataset.theme);
  } catch {}
}

export function ThemeSwitch() {
  return (
    <button type="button" className="theme-switch" onClick={toggleTheme} aria-label="Switch between light and dark">
      <svg viewBox="0 0 20 20" width="18" height="18" aria-hidden="true">
        <circle cx="10" cy="10" r="8" fill="none" stroke="currentColor" strokeWidth="1.6" />
        <path d="M10 2a8 8 0 0 1 0 16z" fill="currentColor" />
      </svg>
    </button>
  );
}
