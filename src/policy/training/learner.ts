import { InputError } from "../../base/faults.ts";
import {
  adamW,
  clipGradients,
  crossEntropy,
  type Device,
  grad,
  muon,
  type Optimiser,
  op,
  scope,
  type Tensor,
} from "../../tensor/index.ts";
import { WAYPOINT_SIZE } from "../architecture.ts";
import { Network } from "../network.ts";
import type { Batch } from "./replay-buffer.ts";

const MUON_LEARNING_RATE = 0.01;
const ADAM_LEARNING_RATE = 0.003;
/** Muon updates the hidden layers' matrices. AdamW updates the biases and the remaining input and output layers. */
const MUON_TENSORS = /\.(qkv|out|up|down|moment|point|in|weigh|thing)\.weight$/;
/** In feature units: 2 mm, or 0.02 radians. */
const ERROR_SCALE = 0.02;

/** A network and its optimisers. */
export class Learner implements Disposable {
  readonly network: Network;
  readonly #groups: { name: string; parameters: Tensor[]; optimiser: Optimiser; learningRate: number }[];

  constructor(options: { device: Device; seed: number }) {
    this.network = new Network(options);
    const namedParameters = Object.entries(this.network.parameters.named);
    const [muonParameters, adamParameters] = [true, false].map((usesMuon) =>
      namedParameters.filter(([name]) => MUON_TENSORS.test(name) === usesMuon).map(([, tensor]) => tensor),
    ) as [Tensor[], Tensor[]];
    this.#groups = [
      {
        name: "muon",
        parameters: muonParameters,
        optimiser: muon(muonParameters, { weightDecay: 0.02 }),
        learningRate: MUON_LEARNING_RATE,
      },
      {
        name: "adam",
        parameters: adamParameters,
        optimiser: adamW(adamParameters, { betas: [0.9, 0.99] }),
        learningRate: ADAM_LEARNING_RATE,
      },
    ];
  }

  /** The parameters and optimiser state, keyed as in the checkpoint. */
  get state(): Record<string, Tensor> {
    const optimiserState = this.#groups.flatMap(({ name, optimiser }) =>
      Object.entries(optimiser.state).map(([key, tensor]) => [`${name}.${key}`, tensor]),
    );
    return { ...this.network.parameters.named, ...Object.fromEntries(optimiserState) };
  }

  /** Takes one optimiser step with the learning rates scaled by `learningRateScale`. Returns the loss before it. */
  trainStep(batch: Batch, learningRateScale: number): number {
    return scope(() => {
      const loss = Object.values(computeLosses(this.network, batch)).reduce((total, tensor) => total.add(tensor));
      const gradients = clipGradients(
        grad(
          loss,
          this.#groups.flatMap(({ parameters }) => parameters),
        ),
        1,
      );
      // A non-finite gradient would corrupt every parameter, and then the checkpoint.
      if (!Number.isFinite(gradients[0]!.sum().item())) {
        throw new InputError("the gradients are not finite: the shards or the initial weights contain extreme values");
      }
      for (const { parameters, optimiser, learningRate } of this.#groups) {
        optimiser.step(gradients.splice(0, parameters.length), learningRateScale * learningRate);
      }
      return loss.item();
    });
  }

  [Symbol.dispose](): void {
    for (const { optimiser } of this.#groups) optimiser[Symbol.dispose]();
    this.network[Symbol.dispose]();
  }
}

/** The waypoint loss is a weak signal for the discrete choices, so each of those has its own loss. */
function computeLosses(network: Network, batch: Batch): Record<string, Tensor> {
  const demoEncoding = network.encodeDemo(batch.demo_things, batch.demo_visits);
  const repeatPerStep = (part: Tensor) => part.indexSelect(0, batch.lesson);
  const stepEncodings = {
    objects: repeatPerStep(demoEncoding.objects),
    tokens: repeatPerStep(demoEncoding.tokens),
    summary: repeatPerStep(demoEncoding.summary),
  };
  const pointers = op("one_hot", batch.pointers, batch.things.size(1) + 1).to("float32");
  const output = network.forward(stepEncodings, batch.things, batch.arms, pointers);
  const mode = batch.modes.view([-1, 2, 1, 1]).expand([-1, -1, -1, WAYPOINT_SIZE]);
  const proposal = output.proposals.gather(2, mode).squeeze(2);
  const error = proposal.sub(batch.actions).slice(-1, 0, 4).abs();
  const computeClassLoss = (logits: Tensor, labels: Tensor) => crossEntropy(logits.flatten(0, -2), labels.flatten());
  return {
    // The log term has the largest gradient at millimetre errors. The L1 term keeps rare skills from being treated as
    // outliers.
    waypoint: op("log1p", error.div(ERROR_SCALE)).mul(0.5).add(error, 15).mean(),
    grip: op("binary_cross_entropy_with_logits", proposal.select(-1, 4), batch.actions.select(-1, 4)),
    mode: computeClassLoss(output.modes, batch.modes),
    pointers: computeClassLoss(output.pointers, batch.pointers),
    roles: computeClassLoss(output.roles, batch.roles),
    task: computeClassLoss(network.classifyTask(demoEncoding), batch.demo_task).mul(0.3),
  };
}
