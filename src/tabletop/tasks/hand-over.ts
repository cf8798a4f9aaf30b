import { planBothHome, planEachArm } from "../expert/bimanual.ts";
import {
  annotateCommand,
  computeGraspPose,
  GRIP_CLOSED,
  GRIP_OPEN,
  planGrasp,
  planHold,
  planHome,
  planLift,
  planPlace,
  planPresent,
} from "../expert/motion-primitives.ts";
import { distance, planarDistance } from "../math.ts";
import { getSideArea } from "../simulation/layout.ts";
import type { World } from "../simulation/world.ts";
import type { ArmCommand, Goal, Vec3 } from "../types.ts";
import { createBar, createPad, listGoals, OBJECT_COLOURS, TARGET_COLOURS } from "./props.ts";
import {
  createLatch,
  getPositionOnTop,
  isGraspedByBoth,
  isGrasping,
  isPlacedOn,
  requireDwell,
} from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

const MIN_LIFT_HEIGHT = 0.04;
const PAD_COLOURS = TARGET_COLOURS.slice(0, 2);
const FAR_END: Vec3 = [0, -0.046, 0];
const NEAR_END: Vec3 = [0, 0.046, 0];

function bindGoal(world: World, [objectColour, targetColour]: Goal) {
  const [bar, pad] = [world.findObject("bar", objectColour), world.findObject("pad", targetColour)];
  return { bar, pad, isDone: () => isPlacedOn(world, bar, pad, TOLERANCES.barOnPad) };
}

/** Hand a bar over between the grippers in mid-air, and place it on a pad. */
export const handOver: Task = {
  goals: listGoals(OBJECT_COLOURS, PAD_COLOURS),
  buildScene(layout) {
    const { random } = layout;
    const side = random.nextSign();
    for (const [index, colour] of random.shuffle(OBJECT_COLOURS).entries()) {
      const basePosition: Vec3 = [
        side * (0.1 + index * 0.09 + random.nextSymmetric(0.005)),
        random.nextUniform(-0.05, 0.1),
        0,
      ];
      layout.addProp(
        { ...createBar(colour, 0.07, layout.sampleScale()), mass: 0.05 },
        basePosition,
        random.nextSymmetric(0.15),
      );
    }
    for (const colour of PAD_COLOURS)
      layout.scatterProp(createPad(colour, 0.034 * layout.sampleScale(), 0.07), {
        area: getSideArea(-side),
        maxYaw: 0.35,
      });
  },
  createSuccessPredicate(world, goal) {
    const { bar, isDone } = bindGoal(world, goal);
    const wasHandedOver = createLatch(() => bar.clearance > MIN_LIFT_HEIGHT && isGraspedByBoth(world, bar));
    return requireDwell(() => wasHandedOver() && isDone());
  },
  computeExpertCommands(world, goal) {
    const { bar, pad, isDone } = bindGoal(world, goal);
    if (isDone()) return planBothHome(world);
    const [left, right] = world.grippers;
    const [giver, receiver] = pad.position[0] > 0 ? [left, right] : [right, left];
    const handoverPosition: Vec3 = [0, 0.02, world.layout.tableHeight + 0.1];
    const annotate = (command: ArmCommand) => annotateCommand(command, bar, pad);

    const planHandover = (): [giverCommand: ArmCommand, receiverCommand: ArmCommand] => {
      if (isGraspedByBoth(world, bar))
        return [annotate(planHold(giver, GRIP_OPEN)), annotate(planHold(receiver, GRIP_CLOSED))];
      if (isGrasping(receiver, bar)) {
        const isGiverStraddling =
          planarDistance(giver.position, bar.position) < 0.08 && giver.position[2] < bar.position[2] + 0.04;
        if (isGiverStraddling)
          return [
            annotate(planLift(giver, bar.position[2] + 0.08, GRIP_OPEN)),
            annotate(planHold(receiver, GRIP_CLOSED)),
          ];
        return [
          planHome(world, giver),
          annotate(planPlace(world, receiver, bar, { position: getPositionOnTop(pad, bar), yaw: pad.yaw })),
        ];
      }
      if (!isGrasping(giver, bar))
        return [annotate(planGrasp(world, giver, computeGraspPose(bar, FAR_END))), planHome(world, receiver)];
      const isPresented = distance(bar.position, handoverPosition) < 0.04;
      const receiverCommand = isPresented
        ? annotate(planGrasp(world, receiver, computeGraspPose(bar, NEAR_END)))
        : planHome(world, receiver);
      return [annotate(planPresent(giver, bar, handoverPosition)), receiverCommand];
    };
    const [giverCommand, receiverCommand] = planHandover();
    return planEachArm(world, (gripper) => (gripper === giver ? giverCommand : receiverCommand));
  },
};
