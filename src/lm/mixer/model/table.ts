// Successor counts per context, in a hash table with linear probing. All entries of a context lie between its home slot
// and the next empty slot, so a lookup usually touches one or two cache lines.

// An entry is 32 bits. From the most significant: the context's check bits, the successor byte, and its count.
export const CHECK_SHIFT = 19;
export const BYTE_SHIFT = 11;
export const COUNT_MASK = (1 << BYTE_SHIFT) - 1;
/** The bit that `gatherEntries` sets on each context's first entry. */
export const FIRST_ENTRY_SHIFT = 30;

/** The probe limit. The table has this many extra slots after the last home slot, so probing never wraps around. */
export const MAX_PROBE_LENGTH = 384;
/** Probe sequences lengthen rapidly above this load factor. */
export const MAX_LOAD_FACTOR = 0.8;

/** Pass as `first` to `addContext` to disable that context for the current byte. */
export const UNUSED = -1;
/** The home slot of disabled contexts; always empty. */
const NULL_SLOT = 0;

/**
 * Appends a context's entries to the entry list at index `end`, replacing `check` with the index `context`, and stores
 * their total count. Returns the new end index.
 */
export type Gather = (homeSlot: number, check: number, context: number, end: number) => number;

/** A cursor over `slots`. Per byte: `addContext` for each context, `prefetchSlots`, then gather or count. */
export abstract class ContextTable {
  /** Each context's number of distinct successors, as of the last `gatherEntries`. */
  readonly distinctCounts: Int32Array;
  /** The number of entries inserted through this instance. */
  insertedCount = 0;
  protected readonly slots: Int32Array;
  protected readonly homeSlots: Int32Array;
  protected readonly checks: Int32Array;
  /** Per context, the distinct successors that its predecessor in the chain must have; 0 at the head of a chain. */
  protected readonly minParentDistinctCounts: Uint8Array;
  private readonly slotScale: number;
  private selectedCount = 0;
  private readonly prefetchSink = new Int32Array(1);

  constructor(slots: Int32Array, chainLengths: number[], minDistinctCountToExtend: number) {
    this.slots = slots;
    this.slotScale = (slots.length - MAX_PROBE_LENGTH - 2) / 2 ** 30;
    this.minParentDistinctCounts = Uint8Array.from(
      chainLengths.flatMap((length) => [0, ...new Array(length - 1).fill(minDistinctCountToExtend)]),
    );
    this.distinctCounts = new Int32Array(this.minParentDistinctCounts.length);
    this.homeSlots = new Int32Array(this.minParentDistinctCounts.length);
    this.checks = new Int32Array(this.minParentDistinctCounts.length);
  }

  addContext(first: number, second: number): void {
    const context = this.selectedCount++;
    const a = Math.imul(first + Math.imul(context, 0x3c6ef372), 0x9e3779b1);
    const b = Math.imul(second ^ a ^ (a >>> 15), 0x85ebca6b);
    const slotHash = Math.imul(b ^ (b >>> 13), 0xc2b2ae35) >>> 2;
    this.homeSlots[context] = first === UNUSED ? NULL_SLOT : 1 + slotHash * this.slotScale;
    this.checks[context] = (a + b) >> CHECK_SHIFT;
  }

  prefetchSlots(): void {
    const { homeSlots, slots, selectedCount } = this;
    if (selectedCount !== homeSlots.length)
      throw new Error(
        `addContext was called ${selectedCount} times, but the chain lengths sum to ${homeSlots.length}; update CORPUS_CHAINS or DOCUMENT_CHAINS`,
      );
    this.selectedCount = 0;
    // Loading all home slots in one tight loop overlaps their cache misses.
    let prefetchSink = 0;
    for (let context = 0; context < selectedCount; context++)
      prefetchSink ^= slots[homeSlots[context]!]! ^ slots[homeSlots[context]! + 16]!;
    this.prefetchSink[0] = prefetchSink;
  }

  /** Writes all contexts' entries to `entries` from `start`, indexing contexts from `firstContext`. Returns the end. */
  gatherEntries(gatherContext: Gather, entries: Int32Array, start: number, firstContext: number): number {
    const { homeSlots, checks, distinctCounts, minParentDistinctCounts } = this;
    let end = start;
    let parentDistinctCount = 0;
    for (let context = 0; context < homeSlots.length; context++) {
      const contextStart = end;
      if (parentDistinctCount >= minParentDistinctCounts[context]! && homeSlots[context] !== NULL_SLOT) {
        end = gatherContext(homeSlots[context]!, checks[context]!, firstContext + context, contextStart);
        entries[contextStart]! |= 1 << FIRST_ENTRY_SHIFT;
      }
      distinctCounts[context] = parentDistinctCount = end - contextStart;
    }
    return end;
  }

  /** When a count saturates at `COUNT_MASK`, halves all counts of that context, which preserves their ratios. */
  protected increment(slot: number, context: number): void {
    const { slots } = this;
    const entry = slots[slot]!;
    if ((entry & COUNT_MASK) < COUNT_MASK) {
      slots[slot] = entry + 1;
      return;
    }
    for (
      let probeSlot = this.homeSlots[context]!, endSlot = probeSlot + MAX_PROBE_LENGTH;
      probeSlot < endSlot && slots[probeSlot] !== 0;
      probeSlot++
    ) {
      const probedEntry = slots[probeSlot]!;
      if (probedEntry >> CHECK_SHIFT === this.checks[context])
        slots[probeSlot] = probedEntry - ((probedEntry & COUNT_MASK) >> 1);
    }
  }
}

/**
 * A chain is extended only past nondeterministic contexts, which have at least two distinct successors. This shrinks
 * the table without increasing the loss, and a passage that occurs once adds no high-order entries.
 */
export class CorpusTable extends ContextTable {
  constructor(slots: Int32Array, chainLengths: number[]) {
    super(slots, chainLengths, 2);
  }

  /**
   * Update exclusion, as in Kneser-Ney smoothing: only the longest context of a chain that already contains `byte` is
   * incremented, so shorter contexts estimate the backoff distribution. A data race at worst loses a count.
   */
  countByte(byte: number, canInsert: boolean): void {
    const { slots, homeSlots, checks, minParentDistinctCounts } = this;
    for (let context = 0; context < homeSlots.length;) {
      let matchSlot = NULL_SLOT;
      let matchContext = 0;
      let isNondeterministic = homeSlots[context] !== NULL_SLOT;
      do {
        if (!isNondeterministic) continue;
        const check = checks[context]!;
        const key = (check << 8) | byte;
        let hasMatch = false;
        let slot = homeSlots[context]!;
        const endSlot = slot + MAX_PROBE_LENGTH;
        isNondeterministic = false;
        for (; slot < endSlot && slots[slot] !== 0 && !(hasMatch && isNondeterministic); slot++) {
          const entry = slots[slot]!;
          if (entry >> BYTE_SHIFT === key) {
            hasMatch = true;
            matchSlot = slot;
            matchContext = context;
          } else isNondeterministic ||= entry >> CHECK_SHIFT === check;
        }
        if (hasMatch || slot === endSlot || !canInsert) continue;
        slots[slot] = (key << BYTE_SHIFT) | 1;
        this.insertedCount++;
      } while (++context < homeSlots.length && minParentDistinctCounts[context]);
      if (matchSlot !== NULL_SLOT) this.increment(matchSlot, matchContext);
    }
  }
}

/** Counts each byte in every context, and moves the most recent successor to the front of its context's entries. */
export class DocumentTable extends ContextTable {
  constructor(slots: Int32Array, chainLengths: number[]) {
    super(slots, chainLengths, 1);
  }

  clear(): void {
    this.slots.fill(0);
    this.insertedCount = 0;
  }

  countByte(byte: number): void {
    const { slots, homeSlots, checks } = this;
    for (let context = 0; context < homeSlots.length; context++) {
      if (homeSlots[context] === NULL_SLOT) continue;
      const check = checks[context]!;
      const key = (check << 8) | byte;
      let frontSlot = NULL_SLOT;
      for (let slot = homeSlots[context]!, endSlot = slot + MAX_PROBE_LENGTH; slot < endSlot; slot++) {
        const entry = slots[slot]!;
        if (entry !== 0 && entry >> CHECK_SHIFT !== check) continue;
        if (frontSlot === NULL_SLOT) frontSlot = slot;
        if (entry !== 0 && entry >> BYTE_SHIFT !== key) continue;
        if (entry === 0) this.insertedCount++;
        slots[slot] = slots[frontSlot]!;
        slots[frontSlot] = entry || key << BYTE_SHIFT;
        this.increment(frontSlot, context);
        break;
      }
    }
    if (this.insertedCount > slots.length * MAX_LOAD_FACTOR) this.clear();
  }
}
