import { CHECK_SHIFT, COUNT_MASK, MAX_PROBE_LENGTH } from "../model/table.ts";
import { SCRATCH } from "./layout.ts";
import { type Code, emitDoWhile, i32, i32x4, v128, type WasmFunction } from "./wasm.ts";

/** For each of the 16 four-lane masks, the byte shuffle that moves the selected lanes to the front. */
export const PACKING_SHUFFLES = Uint8Array.from({ length: 16 * 16 }, (_, index) => {
  const selectedLanes = [0, 1, 2, 3].filter((lane) => (index >> 4) & (1 << lane));
  return 4 * (selectedLanes[(index >> 2) & 3] ?? 0) + (index & 3);
});

/** Implements `Gather` (model/table.ts). Tests four slots at once, since most probed slots belong to other contexts. */
export function createGatherFunction(loadSlots: (address: Code) => Code): WasmFunction {
  return {
    parameters: ["i32", "i32", "i32", "i32"],
    result: "i32",
    body(declareLocal, homeSlot, check, context, end) {
      const [address, endAddress, laneMask] = [declareLocal("i32"), declareLocal("i32"), declareLocal("i32")];
      const [slots, emptyMask, matchMask, expectedCheck] = [
        declareLocal("v128"),
        declareLocal("v128"),
        declareLocal("v128"),
        declareLocal("v128"),
      ];
      const [relabelMask, total] = [declareLocal("v128"), declareLocal("v128")];
      const shuffle = v128.load(i32.mulConst(laneMask, 16), SCRATCH.packingShuffles);
      return [
        address.set(i32.mulConst(homeSlot, 4)),
        endAddress.set(i32.add(address, i32.const(4 * MAX_PROBE_LENGTH))),
        expectedCheck.set(i32x4.splat(i32.and(check, i32.const(-1 >>> CHECK_SHIFT)))),
        relabelMask.set(i32x4.splat(i32.mulConst(i32.xor(check, context), 1 << CHECK_SHIFT))),
        emitDoWhile(
          [
            slots.set(loadSlots(address)),
            emptyMask.set(i32x4.equal(slots, i32x4.const(0))),
            matchMask.set(
              v128.andNot(i32x4.equal(i32x4.shiftRight(slots, i32.const(CHECK_SHIFT)), expectedCheck), emptyMask),
            ),
            total.set(i32x4.add(total, v128.and(v128.and(slots, matchMask), i32x4.const(COUNT_MASK)))),
            laneMask.set(i32x4.bitmask(matchMask)),
            v128.store(i32.mulConst(end, 4), SCRATCH.entries, v128.swizzle(v128.xor(slots, relabelMask), shuffle)),
            end.set(i32.add(end, i32.popcount(laneMask))),
            address.set(i32.add(address, i32.const(16))),
          ],
          i32.and(i32.isZero(i32x4.bitmask(emptyMask)), i32.lessThan(address, endAddress)),
        ),
        i32.store(i32.mulConst(context, 4), SCRATCH.totals, i32x4.sum(total)),
        end,
      ];
    },
  };
}
