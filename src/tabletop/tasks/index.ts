import type { TaskName } from "../types.ts";
import { alignBar } from "./align-bar.ts";
import { buildTower } from "./build-tower.ts";
import { carryBeam } from "./carry-beam.ts";
import { dropBall } from "./drop-ball.ts";
import { fillPan } from "./fill-pan.ts";
import { handOver } from "./hand-over.ts";
import { insertPeg } from "./insert-peg.ts";
import { openDrawer } from "./open-drawer.ts";
import { placeBlock } from "./place-block.ts";
import { pressButton } from "./press-button.ts";
import { pressPair } from "./press-pair.ts";
import { pressSequence } from "./press-sequence.ts";
import { pushPuck } from "./push-puck.ts";
import { stackBlocks } from "./stack-blocks.ts";
import { strikeBell } from "./strike-bell.ts";
import type { Task } from "./task.ts";
import { turnDial } from "./turn-dial.ts";

export const TASKS: Record<TaskName, Task> = {
  place_block: placeBlock,
  drop_ball: dropBall,
  stack_blocks: stackBlocks,
  build_tower: buildTower,
  insert_peg: insertPeg,
  align_bar: alignBar,
  push_puck: pushPuck,
  press_button: pressButton,
  press_sequence: pressSequence,
  strike_bell: strikeBell,
  open_drawer: openDrawer,
  turn_dial: turnDial,
  press_pair: pressPair,
  carry_beam: carryBeam,
  hand_over: handOver,
  fill_pan: fillPan,
};
