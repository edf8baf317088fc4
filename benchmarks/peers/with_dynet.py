"""DyNet with automatic batching. Its wheel computes on one thread."""

import dynet_config

from benchmarks import workloads as w

dynet_config.set(mem=1024, autobatch=1, random_seed=1)
import dynet as dy  # noqa: E402  (it reads that configuration on import)

MODEL = dy.ParameterCollection()


def affine(inputs, outputs):
    bias, weight = MODEL.add_parameters(outputs), MODEL.add_parameters((outputs, inputs))
    return lambda x: dy.affine_transform([bias, weight, x])


def stepper(losses_of):
    trainer = dy.AdagradTrainer(MODEL, 0.05)
    trainer.set_clip_threshold(0)

    def step(batch):
        dy.renew_cg()
        losses = [loss for example in batch for loss in losses_of(example)]
        mean = dy.esum(losses) / len(losses)
        value = mean.value()
        mean.backward()
        trainer.update()
        return value

    return step


def tagger(workload, data):
    table, head = MODEL.add_lookup_parameters((data.vocabulary, w.TAGGER_SIZE)), affine(2 * w.TAGGER_SIZE, w.TAGS)
    rnn = dy.BiRNNBuilder(1, w.TAGGER_SIZE, 2 * w.TAGGER_SIZE, MODEL, dy.VanillaLSTMBuilder)

    def losses_of(sentence):
        words, tags = sentence.T.tolist()
        return [dy.pickneglogsoftmax(head(h), tag) for h, tag in zip(rnn.transduce([table[n] for n in words]), tags)]

    return stepper(losses_of)


def tree(workload, data):
    size, table = w.TREE_SIZE, MODEL.add_lookup_parameters((data.vocabulary, w.TREE_EMBEDDING))
    leaf, branch, head = affine(w.TREE_EMBEDDING, 3 * size), affine(2 * size, 5 * size), affine(size, w.SENTIMENTS)

    def losses_of(root):
        losses = []

        def states(node):
            below = list(map(states, node.children))
            joined = branch(dy.concatenate([h for h, _ in below])) if below else leaf(table[node.word])
            gates = [dy.pick_range(joined, first, first + size) for first in range(0, (3 + len(below)) * size, size)]
            values = [dy.tanh(gates[0]), *(c for _, c in below)]
            c = dy.esum([dy.cmult(dy.logistic(gate), value) for gate, value in zip(gates[2:], values)])
            h = dy.cmult(dy.logistic(gates[1]), dy.tanh(c))
            losses.append(dy.pickneglogsoftmax(head(h), node.label))
            return h, c

        states(root)
        return losses

    return stepper(losses_of)
