// Importing this module hides the developer's Hugging Face tokens from the test and from its child processes.
import { join } from "node:path";

delete process.env.HF_TOKEN;
delete process.env.HUGGING_FACE_HUB_TOKEN;
process.env.HF_TOKEN_PATH = join(import.meta.dirname, "nonexistent-token");
