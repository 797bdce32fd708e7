"""The job in a plain PyTorch loop, with timm's model, torchvision's loaders, and every switch that speeds it up."""

import os

os.environ["THP_MEM_ALLOC_ENABLE"] = "1"

import timm
import torch
from job import ON_GPU, pretrained_backbone, serve
from torchvision import transforms
from torchvision.datasets.folder import default_loader

DEVICE = "cuda" if ON_GPU else "cpu"
HALF = ON_GPU or (torch.cpu._is_avx512_bf16_supported() and "ONEDNN_MAX_CPU_ISA" not in os.environ)


class Photos(torch.utils.data.Dataset):
    def __init__(self, rows, steps):
        self.paths, self.labels = list(rows.path), list(rows.number)
        normalize = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        self.transform = transforms.Compose([*steps, transforms.ToTensor(), normalize])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(default_loader(self.paths[index])), self.labels[index]


def loaders(photos, batch_size):
    steps = {
        "train": [transforms.RandomResizedCrop(224, (0.25, 1)), transforms.RandomHorizontalFlip()],
        "valid": [transforms.Resize(256), transforms.CenterCrop(224)],
    }
    shared = {"num_workers": min(16, os.cpu_count()), "persistent_workers": True, "pin_memory": ON_GPU}
    return [
        torch.utils.data.DataLoader(
            Photos(photos[photos.split == split], steps[split]),
            batch_size,
            shuffle=split == "train",
            drop_last=split == "train",
            **shared,
        )
        for split in steps
    ]


def train(job, report):
    photos = job.photos()
    photos["number"] = photos.label.factorize()[0]
    training, validation = loaders(photos, job.batch_size)
    model = timm.create_model("resnet50", num_classes=photos.label.nunique())
    model.load_state_dict(pretrained_backbone(), strict=False)
    model.to(DEVICE, memory_format=torch.channels_last).eval()

    def logits(x):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=HALF):
            return model(x.to(DEVICE, memory_format=torch.channels_last, non_blocking=True)).float()

    with torch.no_grad():
        logits(next(iter(training))[0])  # Warms the kernels.
    report(None)
    for fit in job.fits:
        moving = torch.nn.ModuleList([model.layer3, model.layer4, model.fc][-len(fit.rates) :])
        model.requires_grad_(False)
        moving.requires_grad_(True)
        for weight in model.fc.parameters():
            weight.data *= fit.head_keep
        optimizer = torch.optim.AdamW([{"params": part.parameters()} for part in moving], fused=True)
        steps = fit.epochs * len(training)
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, fit.rates, steps, pct_start=fit.pct_start)
        for _ in range(fit.epochs):
            moving.train()
            for x, y in training:
                loss = torch.nn.functional.cross_entropy(logits(x), y.to(DEVICE), label_smoothing=job.label_smoothing)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                cycle.step()
            moving.eval()
            with torch.no_grad():
                right = sum((logits(x).argmax(dim=1) == y.to(DEVICE)).sum() for x, y in validation)
            report(int(right) / len(validation.dataset))


if __name__ == "__main__":
    serve(train)
