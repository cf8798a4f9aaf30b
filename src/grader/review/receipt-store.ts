import type { Finding } from "./checks.ts";
import { appendFindings, type Receipt } from "./receipt.ts";

/** One entry's current receipt, shared by every stage that adds findings to it. */
export class ReceiptStore {
  readonly #persist?: (receipt: Receipt) => void | Promise<void>;
  #receipt?: Receipt;

  /** `persist` is awaited after every change, so the receipt is saved before a failed check is thrown. */
  constructor(persist?: (receipt: Receipt) => void | Promise<void>) {
    this.#persist = persist;
  }

  get receipt(): Receipt {
    if (!this.#receipt) throw new Error("ReceiptStore.receipt was read before setReceipt was called");
    return this.#receipt;
  }

  async setReceipt(receipt: Receipt): Promise<void> {
    this.#receipt = receipt;
    await this.#persist?.(receipt);
  }

  addFindings(findings: Finding[]): Promise<void> {
    return this.setReceipt(appendFindings(this.receipt, findings));
  }
}
