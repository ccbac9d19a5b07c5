"""The base of the market's Mesa agents."""

from typing import TYPE_CHECKING

import mesa

if TYPE_CHECKING:
    from marketsim.market.model import Market


class Participant(mesa.Agent):
    model: "Market"

    def __init__(self, model: "Market") -> None:
        mesa.Agent.__init__(self, model)
        # Mesa 3.3 numbers agents in a class-level dict, which keeps every model alive for good.
        getattr(mesa.Agent, "_ids", {}).pop(model, None)
        self.unique_id = model.agents_made = model.agents_made + 1
