// The `tabletop_v1` network. In shapes, B counts observations, D demonstrations and N object rows; W is `WIDTH`.
import { attention, cat, linear, op, Parameters, stack, type Tensor, tensor } from "../tensor/index.ts";
import * as sizes from "./architecture.ts";
import { ARM_COLUMNS, OBJECT_COLUMNS } from "./perception/features.ts";
import { decodeProposals, selectColumns } from "./proposals.ts";

const { HEAD_COUNT, WIDTH } = sizes;

/** Scales logits at inference to approximate argmax. It is continuous, so rounding differences cannot flip a choice. */
const SOFTMAX_SHARPNESS = 16;
/** The weight of hue similarity, against learned similarity, in matching scene objects to demonstration objects. */
const HUE_SHARPNESS = 8;
const MASK_LOGIT = -1e4;
/** Initialised near zero, so that an untrained network outputs small offsets and matches objects by hue. */
const LOW_GAIN_LAYERS = /\.(out|down|match|propose)$/;

export interface DemoEncoding {
  /** [D, N, OBJECT_FEATURE_COUNT]: the input features, unchanged. */
  objects: Tensor;
  /** [D, N, W] */
  tokens: Tensor;
  /** [D, W] */
  summary: Tensor;
}

export interface NetworkOutput {
  /** [B, 2, MODE_COUNT, 5]: each arm's `x y z yaw grip` per mode, in feature units; `grip` is a logit. */
  proposals: Tensor;
  /** Logits [B, 2, MODE_COUNT]. */
  modes: Tensor;
  /** Logits [B, 2, 2, 1 + N] selecting each arm's subject and target object. Index 0 selects none. */
  pointers: Tensor;
  /** Logits [B, N, ROLE_COUNT], used only in training. */
  roles: Tensor;
}

export class Network implements Disposable {
  readonly parameters: Parameters;
  readonly #layers = new Map<string, (input: Tensor) => Tensor>();
  /** Signs that mirror the left arm's inputs and outputs in x, so that both arms share the same weights. */
  readonly #mirrorSigns: Record<"object" | "arm" | "waypoint", Tensor>;

  constructor(options: ConstructorParameters<typeof Parameters>[0] = {}) {
    this.parameters = new Parameters(options);
    for (const [name, [inputs, outputs]] of Object.entries(sizes.LINEAR_LAYERS)) {
      const initial = { uniform: (LOW_GAIN_LAYERS.test(name) ? 0.1 : 1.7) * inputs ** -0.5 };
      this.#layers.set(name, linear(this.parameters, name, { inputs, outputs, initial }));
    }
    const createSigns = (count: number, isOdd: (index: number) => boolean) => {
      const values = Array.from({ length: 2 * count }, (_, index) => (index < count && isOdd(index) ? -1 : 1));
      return tensor(values, [2, 1, count], { device: this.parameters.device }).keep();
    };
    this.#mirrorSigns = {
      object: createSigns(sizes.OBJECT_FEATURE_COUNT, (index) => index < sizes.ODD_OBJECT_FEATURE_COUNT),
      arm: createSigns(sizes.ARM_FEATURE_COUNT, (index) => index < sizes.ODD_ARM_FEATURE_COUNT),
      waypoint: createSigns(sizes.WAYPOINT_SIZE, (index) => index === 0 || index === 3),
    };
  }

  /** Encodes `objects` [D, N, OBJECT_FEATURE_COUNT] and `interactions` [D, N, frames, INTERACTION_FEATURE_COUNT]. */
  encodeDemo(objects: Tensor, interactions: Tensor): DemoEncoding {
    const frameEmbeddings = this.#applyLayer("demo.visit", interactions).relu();
    const interactionSummary = this.#applyLayer("demo.moment", frameEmbeddings).amax(2);
    const paddingMask = createPaddingMask(objects);
    const embeddings = this.#applyLayer("demo.thing", cat([objects, interactionSummary], -1));
    const tokens = applyLayerNorm(this.#applyAttentionBlock("demo.block", embeddings, paddingMask));
    return { objects, tokens, summary: tokens.add(paddingMask.transpose()).amax(1).sub(1) };
  }

  /** Logits [D, TASK_CLASS_COUNT], used only in training. */
  classifyTask({ summary }: DemoEncoding): Tensor {
    return this.#applyLayer("demo.task", summary);
  }

  /**
   * Takes `objects` [B, N, OBJECT_FEATURE_COUNT] and `arms` [B, 2, ARM_FEATURE_COUNT], with one `demoEncoding` row per
   * observation. Training passes the labelled `pointers` as one-hot rows (teacher forcing), so that the arm heads learn
   * while the predicted pointers are still inaccurate.
   */
  forward(demoEncoding: DemoEncoding, objects: Tensor, arms: Tensor, pointers?: Tensor): NetworkOutput {
    const summary = demoEncoding.summary.unsqueeze(1).expand([-1, 2, -1]);
    const armEmbeddings = this.#applyLayer("scene.arm", cat([arms, summary], -1));
    let tokens = cat([armEmbeddings, this.#matchObjects(demoEncoding, objects)], 1);
    const paddingMask = createPaddingMask(objects);
    const tokenMask = padLastDimension(paddingMask, [2, 0]);
    for (let index = 0; index < sizes.SCENE_BLOCK_COUNT; index++)
      tokens = this.#applyAttentionBlock(`scene.block${index}`, tokens, tokenMask);
    tokens = applyLayerNorm(tokens);
    const [armTokens, objectTokens] = [tokens.slice(1, 0, 2), tokens.slice(1, 2)];

    const queries = this.#applyLayer("scene.point", armTokens).view([-1, 4, WIDTH]);
    const scores = queries.matmul(objectTokens.transpose()).mul(WIDTH ** -0.5);
    const logits = op("unflatten.int", padLastDimension(scores.add(paddingMask), [1, 0]), 1, [2, 2]);
    const weights = (pointers ?? logits.mul(SOFTMAX_SHARPNESS).softmax()).slice(-1, 1);
    const selectedObjects = op("unflatten.int", weights.flatten(1, 2).matmul(objects), 1, [2, 2]);
    const armOutputs = this.#runArmHeads(cat([armTokens, summary], -1), arms, selectedObjects);
    return { ...armOutputs, pointers: logits, roles: this.#applyLayer("scene.role", objectTokens) };
  }

  [Symbol.dispose](): void {
    this.parameters[Symbol.dispose]();
    for (const signs of Object.values(this.#mirrorSigns)) signs[Symbol.dispose]();
  }

  /** Returns each object's embedding plus the demonstration tokens, weighted by similarity to that object. */
  #matchObjects(demoEncoding: DemoEncoding, objects: Tensor): Tensor {
    const objectEmbeddings = this.#applyLayer("scene.thing", objects);
    const [hue, demoHue] = [objects, demoEncoding.objects].map((features) =>
      features.slice(-1, ...OBJECT_COLUMNS.hue),
    ) as [Tensor, Tensor];
    // The negated squared distance between hues, omitting a term that is constant along each row.
    const hueSimilarity = hue.matmul(demoHue.transpose()).mul(2).sub(demoHue.square().sum(-1).unsqueeze(1));
    const learnedSimilarity = this.#applyLayer("scene.match", objectEmbeddings).matmul(demoEncoding.tokens.transpose());
    const logits = hueSimilarity
      .mul(HUE_SHARPNESS)
      .add(learnedSimilarity, 1 / WIDTH)
      .add(createPaddingMask(demoEncoding.objects));
    return objectEmbeddings.add(logits.softmax().matmul(demoEncoding.tokens));
  }

  /** Runs each arm separately on `context` [B, 2, 2W] and `selectedObjects` [B, 2, 2, OBJECT_FEATURE_COUNT]. */
  #runArmHeads(context: Tensor, arms: Tensor, selectedObjects: Tensor): Pick<NetworkOutput, "proposals" | "modes"> {
    const objects = selectedObjects.mul(this.#mirrorSigns.object);
    const armPairs = stack([arms, op("flip", arms, [1])], 2).mul(this.#mirrorSigns.arm);
    const [armPosition, otherArmPosition] = selectColumns(armPairs, ARM_COLUMNS.position).unbind(2) as [Tensor, Tensor];
    const [subject, target] = selectColumns(objects, OBJECT_COLUMNS.latest).unbind(2) as [Tensor, Tensor];
    const [unoccludedSubject, unoccludedTarget] = selectColumns(objects, OBJECT_COLUMNS.unoccluded).unbind(2) as [
      Tensor,
      Tensor,
    ];
    const subjectToTarget = unoccludedTarget.sub(subject);
    const positions = [subject, unoccludedSubject, target, unoccludedTarget];
    const offsets = stack(
      [...positions.map((position) => position.sub(armPosition)), subjectToTarget, subject.sub(otherArmPosition)],
      2,
    );
    const direction = subjectToTarget.slice(-1, 0, 2).div(computePlanarLength(subjectToTarget).add(0.02));
    const inputs = [
      context,
      armPairs.flatten(2),
      objects.flatten(2),
      encodeMultiScale(offsets, [0.5, 3, 10]),
      direction,
    ];
    let hidden = this.#applyLayer("hand.in", cat(inputs, -1));
    for (let index = 0; index < sizes.HAND_BLOCK_COUNT; index++)
      hidden = this.#applyFeedForward(`hand.block${index}`, hidden);
    hidden = applyLayerNorm(hidden);

    const anchors = stack([armPosition, ...positions, armPosition.add(subjectToTarget), armPosition.mul(0)], 2);
    const pose = selectColumns(armPairs.slice(2, 0, 1), [...ARM_COLUMNS.position, ARM_COLUMNS.yaw]);
    const proposals = decodeProposals(this.#applyLayer("hand.propose", hidden), {
      objects,
      anchors,
      direction,
      yaw: pose.select(-1, 3),
    });

    // A mode transition depends mostly on whether the arm has reached the previous mode's waypoint.
    const proposalOffsets = encodeMultiScale(proposals.detach().slice(-1, 0, 4).sub(pose), [3, 20]);
    const modeFeatures = this.#applyLayer("hand.weigh", cat([hidden, proposalOffsets], -1)).relu();
    const modes = this.#applyLayer("hand.choose", modeFeatures);
    return { proposals: proposals.mul(this.#mirrorSigns.waypoint), modes };
  }

  #applyAttentionBlock(name: string, tokens: Tensor, paddingMask: Tensor): Tensor {
    const projections = this.#applyLayer(`${name}.qkv`, applyLayerNorm(tokens));
    const packed = op("unflatten.int", projections, -1, [3, HEAD_COUNT, -1]);
    const [query, key, value] = packed.permute([2, 0, 3, 1, 4]).unbind(0) as [Tensor, Tensor, Tensor];
    const attended = attention(query, key, value, { mask: paddingMask.unsqueeze(1) });
    const update = this.#applyLayer(`${name}.out`, attended.transpose(1, 2).flatten(2));
    return this.#applyFeedForward(name, tokens.add(update));
  }

  #applyFeedForward(name: string, input: Tensor): Tensor {
    return input.add(this.#applyLayer(`${name}.down`, this.#applyLayer(`${name}.up`, applyLayerNorm(input)).relu()));
  }

  #applyLayer(layer: string, input: Tensor): Tensor {
    return this.#layers.get(layer)!(input);
  }
}

/** [B, 2, 5]: each arm's waypoint, with the grip from 0 to 1. */
export function computeWaypoints({ proposals, modes }: NetworkOutput): Tensor {
  const waypoint = modes.mul(SOFTMAX_SHARPNESS).softmax().unsqueeze(2).matmul(proposals).squeeze(2);
  return cat([waypoint.slice(-1, 0, 4), waypoint.slice(-1, 4).mul(SOFTMAX_SHARPNESS).sigmoid()], -1);
}

const applyLayerNorm = (input: Tensor) => op("layer_norm", input, [input.size(-1)]);
const padLastDimension = (input: Tensor, padding: number[]) => op("constant_pad_nd", input, padding);
const computePlanarLength = (offsets: Tensor) => offsets.slice(-1, 0, 2).square().sum(-1, true).add(1e-6).sqrt();

/** An additive attention mask [B, 1, N]: 0 for a row that contains an object, `MASK_LOGIT` for padding. */
function createPaddingMask(objects: Tensor): Tensor {
  return objects.select(-1, OBJECT_COLUMNS.present).sub(1).mul(-MASK_LOGIT).unsqueeze(1);
}

/** Flattens `offsets` [B, 2, count, size] and their xy lengths to one row per arm, and applies tanh at each gain. */
function encodeMultiScale(offsets: Tensor, gains: number[]): Tensor {
  const row = cat([offsets, computePlanarLength(offsets)], -1).flatten(2);
  return cat(
    gains.map((gain) => row.mul(gain)),
    -1,
  ).tanh();
}
