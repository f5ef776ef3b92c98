"""Helpers and classes that a generated program may define, in its script or in a second file."""

from textwrap import dedent

_SOURCES = """
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Linear(4, 4)
            self.outer = nn.Linear(4, 4)

        def forward(self, x):
            return x + self.outer(F.relu(self.inner(x)))
    ---
    class Stack(nn.Module):
        def __init__(self, depth):
            super().__init__()
            self.layers = nn.ModuleList([nn.Linear(4, 4) for _ in range(depth)])

        def forward(self, x):
            for layer in self.layers:
                x = torch.tanh(layer(x))
            return x
    ---
    class Shift(nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = nn.Parameter(torch.zeros(4))

        def forward(self, x):
            return x + self.offset
    ---
    class Recurrent(nn.Module):
        def __init__(self, truncate):
            super().__init__()
            self.cell = nn.GRUCell(4, 4)
            self.hidden = None
            self.truncate = truncate

        def forward(self, x):
            out = self.cell(x, self.hidden)
            self.hidden = out.detach() if self.truncate else out
            return out
    ---
    class Memory:
        def __init__(self):
            self.rows = []

        def append(self, row):
            self.rows.append(row)

        def clear(self):
            self.rows = []

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, index):
            return self.rows[index]

        def __iter__(self):
            yield from self.rows
    ---
    def descend(optimizer, loss, **options):
        optimizer.zero_grad()
        loss.backward(**options)
        optimizer.step()
    ---
    @torch.no_grad()
    def evaluate(network, x):
        return network(x)
    ---
    def both(x):
        return x, x.detach()
    ---
    def prepare(x, cut=True):
        if cut:
            return x.detach()
        return x
    ---
    def rescale(x):
        x *= 0.5
        return x
    ---
    def to_array(x):
        return x.cpu().numpy()
    ---
    def set_trainable(network, flag):
        for weight in network.parameters():
            weight.requires_grad = flag
    ---
    def outputs(network, x, count):
        for _ in range(count):
            yield network(x)
"""
PARTS = {
    source.split("def " if "class " not in source else "class ")[1].split("(")[0].split(":")[0]: source.strip()
    for source in dedent(_SOURCES).split("---")
}
