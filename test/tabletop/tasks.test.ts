import { describe, expect, test } from "vitest";
import { Episode } from "../../src/tabletop/episode/episode.ts";
import { planBothHome, planOneArm, planPickAndPlace } from "../../src/tabletop/expert/bimanual.ts";
import { computeGraspPose, planGrasp, planPlace, planPress } from "../../src/tabletop/expert/motion-primitives.ts";
import {
  createActionChunk,
  createTrialIfSolvable,
  getGoals,
  playExpert,
  playPolicy,
  replayPolicy,
  stillPolicy,
  TASK_NAMES,
} from "../../src/tabletop/index.ts";
import { add } from "../../src/tabletop/math.ts";
import { Layout } from "../../src/tabletop/simulation/layout.ts";
import { loadMujoco, World } from "../../src/tabletop/simulation/world.ts";
import { TASKS } from "../../src/tabletop/tasks/index.ts";
import { getPositionOnTop, isGrasping, isPlacedOn } from "../../src/tabletop/tasks/success-predicates.ts";
import { TOLERANCES } from "../../src/tabletop/tasks/tolerances.ts";
import { dealTestUnit, openTestEpisode, playToEnd } from "./support.ts";

describe.each(TASK_NAMES)("%s", (task) => {
  test("has at least six distinct goals", () => {
    expect(new Set(getGoals(task).map(String)).size).toBe(getGoals(task).length);
    expect(getGoals(task).length).toBeGreaterThanOrEqual(6);
  });

  test.each([1, 4])("is solved by its expert at level %i", async (level) => {
    for (const seed of [1, 2, 3])
      expect(await createTrialIfSolvable({ task, level, seed, goal: 2 * seed - 1 })).toBeDefined();
  });

  test("is not solved by the still, replay or wrong-goal baselines", async () => {
    const { trial, demonstration } = await dealTestUnit(task);
    for (const policy of [stillPolicy, replayPolicy])
      expect(await playPolicy({ trial, demonstration, policy })).toMatchObject({
        ending: "out-of-steps",
        steps: trial.stepLimit,
      });
    expect((await playExpert({ trial, wrongGoal: true })).ending).toBe("out-of-steps");
  });

  test("has every goal colour visible in the point cloud", async () => {
    using episode = await openTestEpisode(task);
    const { colours } = episode.observe().cloud;
    const normalizeRgb = (rgb) => rgb.map((channel) => channel / Math.max(...rgb));
    const observedHues = Array.from({ length: colours.length / 3 }, (_, point) =>
      normalizeRgb([...colours.subarray(3 * point, 3 * point + 3)]),
    );
    for (const colour of new Set(getGoals(task).flat())) {
      const expectedHue = normalizeRgb(episode.world.layout.appearance.palette[colour]);
      const matches = observedHues.filter((point) =>
        point.every((channel, index) => Math.abs(channel - expectedHue[index]) < 0.03),
      );
      expect(matches.length, colour).toBeGreaterThan(20);
    }
  });
});

const COARSE_TOLERANCE = { metres: 0.02, radians: 0.3 };

describe.each([
  ["place_block", "block", "pad", TOLERANCES.blockOnPad],
  ["stack_blocks", "block", "block", TOLERANCES.blockOnBlock],
  ["align_bar", "bar", "pad", TOLERANCES.barOnStrip],
])("%s's tolerance", (task, kind, supportKind, { metres, radians }) => {
  test.each([
    [0.7, 0, "success"],
    [1.3, 0, "out-of-steps"],
    [0, 0.7, "success"],
    [0, 1.3, "out-of-steps"],
  ])(
    "errors of %f × the distance tolerance and %f × the angle tolerance end in %s",
    async (distanceFraction, angleFraction, ending) => {
      using episode = await openTestEpisode(task, { stepLimit: 50 });
      const [objectColour, targetColour] = getGoals(task)[0];
      const [object, support] = [
        episode.world.findObject(kind, objectColour),
        episode.world.findObject(supportKind, targetColour),
      ];
      const position = add(getPositionOnTop(support, object), [distanceFraction * metres, 0, 0]);
      const placeTarget = { position, yaw: support.yaw + angleFraction * radians };
      const isPlaced = () => isPlacedOn(episode.world, object, support, COARSE_TOLERANCE);
      expect(
        playToEnd(episode, (world) =>
          isPlaced() ? planBothHome(world) : planPickAndPlace(world, object, support, placeTarget),
        ),
      ).toBe(ending);
      expect(isPlaced()).toBe(true);
    },
  );
});

describe.each([
  ["press_button", ["work"], TOLERANCES.button.metres],
  ["press_pair", ["work"], TOLERANCES.buttonInPair.metres],
  ["open_drawer", ["work", "release"], TOLERANCES.drawerDisplacement.metres],
  ["insert_peg", ["lower"], 1.5 * TOLERANCES.pegClearance.metres],
])("%s's tolerance", (task, phases, metres) => {
  test.each([
    [0.4, "success"],
    [1.8, "out-of-steps"],
  ])("a position error of %f × the tolerance ends in %s", async (errorFraction, ending) => {
    using episode = await openTestEpisode(task, { stepLimit: 44 });
    const addPositionError = (command) =>
      phases.includes(command.phase)
        ? { ...command, position: add(command.position, [0, errorFraction * metres, 0]) }
        : command;
    expect(playToEnd(episode, () => episode.getExpertCommands().map(addPositionError))).toBe(ending);
  });
});

test("place_block fails if the block is never released", async () => {
  using episode = await openTestEpisode("place_block");
  const computeCommandsWithoutRelease = () =>
    episode.getExpertCommands().map((command) => (command.phase === "release" ? { ...command, grip: 0 } : command));
  expect(playToEnd(episode, computeCommandsWithoutRelease)).toBe("out-of-steps");
});

test("press_sequence fails if the correct buttons are pressed in reverse order", async () => {
  using episode = await openTestEpisode("press_sequence");
  const goals = getGoals("press_sequence");
  const reversedGoal = goals.findIndex((goal) => String(goal) === String(goals[0].toReversed()));
  expect(playToEnd(episode, () => episode.getExpertCommands(reversedGoal))).toBe("out-of-steps");
  for (const colour of goals[0]) expect(episode.world.findObject("button", colour).jointPosition).toBeGreaterThan(0.01);
});

test("press_button fails permanently after a wrong button is pressed", async () => {
  using episode = await openTestEpisode("press_button");
  expect(playToEnd(episode, () => episode.getExpertCommands(episode.stepCount < 20 ? 1 : 0))).toBe("out-of-steps");
  expect(episode.world.findObject("button", getGoals("press_button")[0][0]).jointPosition).toBeGreaterThan(0.01);
});

test("strike_bell fails for a finger press and for a slow mallet push", async () => {
  const [colour] = getGoals("strike_bell")[0];
  using fingerEpisode = await openTestEpisode("strike_bell", { stepLimit: 30 });
  const bell = fingerEpisode.world.findObject("button", colour);
  expect(
    playToEnd(fingerEpisode, (world) => planOneArm(world, bell, (gripper) => planPress(world, gripper, bell))),
  ).toBe("out-of-steps");
  expect(bell.jointPosition).toBeGreaterThan(0.01);

  using malletEpisode = await openTestEpisode("strike_bell", { stepLimit: 120 });
  while (!malletEpisode.getExpertCommands().some(({ phase }) => phase === "work"))
    malletEpisode.act(createActionChunk(malletEpisode.getExpertCommands()));
  const strikeCommands = malletEpisode.getExpertCommands();
  for (let height = 0.08; height > 0; height -= 0.002)
    malletEpisode.act(
      createActionChunk(
        strikeCommands.map((command) => ({ ...command, position: add(command.position, [0, 0, height]) })),
        1,
      ),
    );
  expect(malletEpisode.world.findObject("button", colour).jointPosition).toBeGreaterThan(0.01);
  expect(malletEpisode.outcome).toBeUndefined();
});

test.each([
  ["hand_over", "bar", "pad", 0, TOLERANCES.barOnPad],
  ["carry_beam", "beam", "rack", 1, TOLERANCES.beamOnRack],
])("%s fails if the %s is placed on its %s with one arm", async (task, kind, supportKind, quarterTurns, tolerance) => {
  using episode = await openTestEpisode(task, { stepLimit: 60 });
  const { world } = episode;
  const [objectColour, targetColour] = getGoals(task)[0];
  const [object, support] = [world.findObject(kind, objectColour), world.findObject(supportKind, targetColour)];
  const computeCommand = (gripper) =>
    isGrasping(gripper, object)
      ? planPlace(world, gripper, object, { position: getPositionOnTop(support, object), yaw: support.yaw })
      : planGrasp(world, gripper, computeGraspPose(object, [0, 0, 0], quarterTurns));
  const isPlaced = () => isPlacedOn(world, object, support, tolerance);
  expect(playToEnd(episode, () => (isPlaced() ? planBothHome(world) : planOneArm(world, object, computeCommand)))).toBe(
    "out-of-steps",
  );
  expect(isPlaced()).toBe(true);
});

test("fill_pan fails if the pan is filled before it is lifted", async () => {
  using episode = await openTestEpisode("fill_pan", { stepLimit: 120 });
  const [objectColour, targetColour] = getGoals("fill_pan")[0];
  const [block, pan] = [episode.world.findObject("block", objectColour), episode.world.findObject("pan", targetColour)];
  const position = add(pan.position, [0, 0, block.prop.halfExtents[2] - 0.003]);
  const isInPan = () =>
    Math.hypot(...pan.toLocal(block.position)) < 0.02 &&
    !episode.world.grippers.some((gripper) => isGrasping(gripper, block));
  while (!isInPan())
    episode.act(
      createActionChunk(planPickAndPlace(episode.world, block, pan, { position, yaw: pan.yaw }, [0, 0, 0.01])),
    );
  for (let chunk = 0; chunk < 4; chunk++) episode.act(createActionChunk(planBothHome(episode.world)));
  expect(playToEnd(episode, () => episode.getExpertCommands())).toBe("out-of-steps");
  expect(pan.clearance).toBeGreaterThan(0.05);
  expect(isInPan()).toBe(true);
});

test.each([
  [1, "success"],
  [0.01, "out-of-steps"],
])("grasping depends only on friction: finger friction %f ends in %s", async (friction, ending) => {
  const mujoco = await loadMujoco();
  const from_xml_string = (xml) =>
    mujoco.MjModel.from_xml_string(xml.replaceAll('friction="1 ', `friction="${friction} `));
  const world = new World({ ...mujoco, MjModel: { from_xml_string } }, new Layout(1, 1, TASKS.place_block.buildScene));
  using episode = new Episode({ task: "place_block", level: 1, seed: 1, goal: 0, stepLimit: 60 }, world);
  expect(playToEnd(episode, () => episode.getExpertCommands())).toBe(ending);
});

test("each level adds its own randomization and preserves the lower levels' values", () => {
  const [level1, level2, level3, level4] = [1, 2, 3, 4].map(
    (level) => new Layout(5, level, TASKS.place_block.buildScene),
  );
  const listPlanarPoses = ({ props }) =>
    props.map(({ position: [x, y], yaw, halfExtents }) => [x, y, yaw, halfExtents]);
  expect(listPlanarPoses(level2)).toEqual(listPlanarPoses(level1));
  expect(level2.appearance.palette).toEqual(level1.appearance.palette);
  expect(level2.tableHeight).not.toBe(level1.tableHeight);
  expect(level2.appearance.lightDirection).not.toEqual(level1.appearance.lightDirection);
  expect([level3.tableHeight, level3.appearance.lightDirection]).toEqual([
    level2.tableHeight,
    level2.appearance.lightDirection,
  ]);
  expect(level3.props[0].halfExtents).not.toEqual(level2.props[0].halfExtents);
  expect(level3.appearance.palette.red).not.toEqual(level2.appearance.palette.red);
  expect(level4.props.filter(({ kind }) => kind !== "clutter")).toEqual(level3.props);
  expect(level4.props.length).toBe(level3.props.length + 4);
});
