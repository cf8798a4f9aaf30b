import { defineConfig } from "vite";

export default defineConfig({
  // Relative, so that an export works under any path of any host.
  base: "./",
  logLevel: "warn",
  build: {
    outDir: "../dist/web",
    emptyOutDir: true,
    reportCompressedSize: false,
    license: { fileName: "licenses.md" },
    assetsInlineLimit: 0,
    // The "use client" directive applies to server rendering and has no effect in a static page.
    rolldownOptions: { onwarn: (warning, warn) => warning.code !== "MODULE_LEVEL_DIRECTIVE" && warn(warning) },
  },
});
