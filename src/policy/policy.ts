import { createActionChunk } from "../tabletop/episode/actions.ts";
import type { ArmCommand, Policy } from "../tabletop/types.ts";
import { decodeSafetensors, noGrad, restoreTensors, scope, setThreads, type Tensor, tensor } from "../tensor/index.ts";
import {
  ARM_FEATURE_COUNT,
  DEMO_FRAME_COUNT,
  INTERACTION_FEATURE_COUNT,
  MAX_OBJECT_COUNT,
  OBJECT_FEATURE_COUNT,
  WAYPOINT_SIZE,
} from "./architecture.ts";
import { computeWaypoints, type DemoEncoding, Network } from "./network.ts";
import {
  type DemoFeatures,
  extractDemoFeatures,
  FeatureExtractor,
  type ObservationFeatures,
  UNITS_PER_METRE,
} from "./perception/features.ts";

export type Waypoint = Pick<ArmCommand, "position" | "yaw" | "grip">;

/** Loads `weights` for single-threaded CPU inference. */
export function loadNetwork(weights: Uint8Array): Network {
  setThreads(1);
  const network = new Network();
  restoreTensors(network.parameters.named, decodeSafetensors(weights).tensors);
  return network;
}

/** Adapts `network` to the benchmark's `Policy`, whose only inputs are the demonstration and the observations. */
export function createPolicy(network: Network): Policy {
  return (demonstration) => {
    const predictWaypoints = createWaypointPredictor(network, extractDemoFeatures(demonstration));
    const extractor = new FeatureExtractor();
    return (observation) =>
      createActionChunk(
        decodeWaypoints(predictWaypoints(extractor.extractFeatures(observation)), extractor.tableHeight),
      );
  };
}

/** Encodes the demonstration once. The returned function predicts both arms' waypoints, in feature units. */
export function createWaypointPredictor(
  network: Network,
  demoFeatures: DemoFeatures,
): (features: ObservationFeatures) => Float32Array {
  const createObjectTensor = (values: Float32Array) => tensor(values, [1, MAX_OBJECT_COUNT, OBJECT_FEATURE_COUNT]);
  // Cached as arrays, not tensors: a policy has no end-of-episode hook in which to dispose tensors.
  const cachedEncoding = runInference(() => {
    const interactions = tensor(demoFeatures.interactions, [
      1,
      MAX_OBJECT_COUNT,
      DEMO_FRAME_COUNT,
      INTERACTION_FEATURE_COUNT,
    ]);
    const demoEncoding = Object.entries<Tensor>({
      ...network.encodeDemo(createObjectTensor(demoFeatures.objects), interactions),
    });
    return demoEncoding.map(([name, output]) => ({ name, values: output.toFloat32Array(), shape: output.shape }));
  });
  return (features) =>
    runInference(() => {
      const demoEncoding = Object.fromEntries(
        cachedEncoding.map(({ name, values, shape }) => [name, tensor(values, shape)]),
      );
      const arms = tensor(features.arms, [1, 2, ARM_FEATURE_COUNT]);
      return computeWaypoints(
        network.forward(demoEncoding as unknown as DemoEncoding, createObjectTensor(features.objects), arms),
      ).toFloat32Array();
    });
}

const runInference = <Result>(operation: () => Result) => scope(() => noGrad(operation));

export function decodeWaypoints(waypoints: Float32Array, tableHeight: number): Waypoint[] {
  return [0, WAYPOINT_SIZE].map((offset) => {
    const readMetres = (axis: number) => waypoints[offset + axis]! / UNITS_PER_METRE;
    return {
      position: [readMetres(0), readMetres(1), readMetres(2) + tableHeight],
      yaw: waypoints[offset + 3]!,
      grip: waypoints[offset + 4]!,
    };
  });
}

export function encodeWaypoints(waypoints: readonly Waypoint[], tableHeight: number): number[] {
  return waypoints.flatMap(({ position: [x, y, z], yaw, grip }) => [
    ...[x, y, z - tableHeight].map((metres) => metres * UNITS_PER_METRE),
    yaw,
    grip,
  ]);
}
