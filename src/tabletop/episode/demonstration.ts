import { z } from "zod";
import { ACTION_SIZE, type Demonstration, JOINT_STATE_SIZE } from "../types.ts";
import { packContainer, unpackContainer } from "./container.ts";

const FORMAT = "tabletop-demonstration/1";

// The header omits the task, seed and goal, because policies receive these bytes.
const headerSchema = z.strictObject({
  format: z.literal(FORMAT),
  steps: z.int().min(1),
  points: z.array(z.int().min(0)),
});

export function encodeDemonstration({ frames, actions }: Demonstration): Uint8Array {
  const points = frames.map(({ cloud }) => cloud.pixels.length);
  const arrays = frames.flatMap(({ poses, joints, cloud }) => [
    poses,
    joints,
    cloud.positions,
    cloud.colours,
    cloud.pixels,
  ]);
  return packContainer({ format: FORMAT, steps: actions.length / ACTION_SIZE, points }, [actions, ...arrays]);
}

export function decodeDemonstration(bytes: Uint8Array): Demonstration {
  return unpackContainer(bytes, "demonstration", headerSchema, ({ steps, points }, reader) => ({
    actions: reader.readFloats(steps * ACTION_SIZE),
    frames: points.map((pointCount) => ({
      poses: reader.readFloats(ACTION_SIZE),
      joints: reader.readFloats(JOINT_STATE_SIZE),
      cloud: {
        positions: reader.readFloats(3 * pointCount),
        colours: reader.readBytes(3 * pointCount),
        pixels: new Uint16Array(reader.readBytes(2 * pointCount).buffer),
      },
    })),
  }));
}
