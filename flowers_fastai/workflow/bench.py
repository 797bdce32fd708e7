"""One model with its loaders: what a stage is trained on."""

import copy
from dataclasses import replace
from functools import cached_property

from ..backbones.build import build_network
from ..backbones.catalogue import preprocessing_for
from ..batches.loaders import PhotoLoaders, loaders_for
from ..datasets.photo_set import PhotoSet
from ..settings.fields import Settings
from ..support.errors import FlowersError
from ..training.extractor import Extractor
from ..training.learner import TransferLearner, drop_prefix_cache
from ..training.tokens import TokenExtractor, TokenLearner
from .estimate import Estimate
from .saved_models import inherit, run_to_inherit


class Bench:
    """Without `pretrained` the network is only a shape for saved weights, and needs no download."""

    def __init__(self, settings: Settings, photos: PhotoSet, pretrained: bool) -> None:
        self.settings, self.photos, self.preprocessing = settings, photos, preprocessing_for(settings)
        earlier = run_to_inherit(settings) if pretrained else None
        shape = settings if pretrained and not earlier else settings.model_copy(update={"weights": "random"})
        self.network = build_network(shape, len(photos.classes), settings.seed)
        if earlier:
            inherit(self.network, photos.classes, earlier)

    @cached_property
    def dls(self) -> PhotoLoaders:
        dls = loaders_for(self.photos if self.photos.split("valid") else widened(self.photos), self.settings)
        if dls.train.bs < 2:
            raise FlowersError(f'"{self.photos.name}" has one training photo. Add more.')
        return dls

    @cached_property
    def extractor(self) -> Extractor:
        """Of the frozen backbone."""
        return Extractor(self.network, self.preprocessing, self.settings, stored=True)

    @cached_property
    def token_extractor(self) -> TokenExtractor:
        """The same features, with the tokens kept on the way."""
        return TokenExtractor(self.network, self.preprocessing, self.settings)

    @cached_property
    def estimate(self) -> Estimate:
        return Estimate(
            self.network, self.settings, self.photos, lambda: self.extractor, lambda: self.token_extractor.tokens
        )

    def learner(self, dls: PhotoLoaders | None = None, by_tokens: bool = False) -> TransferLearner:
        """On a copy of the network."""
        parts = self.dls if dls is None else dls, copy.deepcopy(self.network), self.settings
        if not by_tokens:
            return TransferLearner(*parts)
        learn = TokenLearner(*parts)
        learn.tokens = self.token_extractor.tokens
        return learn

    def free_activations(self) -> None:
        if "dls" in vars(self):
            drop_prefix_cache(self.dls)


def widened(photos: PhotoSet, with_test: bool = False) -> PhotoSet:
    """With the validation photos for training. An epoch has to end with a validation pass, so two stand in for it."""
    training = [replace(photo, split="train") for photo in photos.photos if with_test or photo.split != "test"]
    return replace(photos, photos=[*training, *(replace(photo, split="valid") for photo in training[-2:])])
