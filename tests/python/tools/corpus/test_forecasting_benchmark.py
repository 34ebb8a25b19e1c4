"""The yardstick by which recipes are judged must itself be right."""

import numpy as np
import pytest

from bench.tools import forecasting
from bench.tools.forecasting_data import HELD_OUT, MONTHLY, TUNING, Task, rolling


def test_mase_scales_each_error_by_its_own_past():
    pasts = [np.array([1.0, 5, 3, 7, 5]), np.array([0.0, 0, 10, 10])]
    task = Task(pasts, np.array([[9.0, 7, 12], [20, 20, 30]]), period=2)
    assert task.seasonal_naive().tolist() == [[7, 5, 7], [10, 10, 10]]
    assert task.mase(task.seasonal_naive()) == pytest.approx((3 / 2 + 40 / 3 / 10) / 2)


def test_a_rolling_future_starts_just_after_its_past():
    task = rolling([np.arange(100.0)], period=1, horizon=3)
    assert [len(past) for past in task.pasts] == list(range(50, 98))
    assert task.futures.tolist() == [[cut, cut + 1, cut + 2] for cut in range(50, 98)]


def test_tuning_and_held_out_sets_are_judged_apart():
    sets = [*TUNING[:2], HELD_OUT[0]]
    scores = {
        "default": np.ones((2, 3)),
        "pretrain": np.array([[0.64, 1, 0.94], [1, 0.81, 0.96]]),
    }
    result = forecasting.summarise(scores, sets, forecasting.Budget(seeds=2))
    judged = {f.label: (f.value, f.spread, f.met) for f in result.figures if f.met is not None}
    assert judged == {
        f"tuning, {MONTHLY}: pretrain / default": pytest.approx((85, 50**0.5, True)),
        f"held out, {MONTHLY}: pretrain / default": pytest.approx((95, 2**0.5, False)),
    }


@pytest.mark.large
def test_the_forecaster_learns_a_season_at_any_level_and_scale():
    from bench.tools.forecasting_model import predict, train

    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (64, 1))
    waves = np.sin(2 * np.pi * np.arange(256) / 12 + phases)
    model = train(waves[2:].astype(np.float32), steps=100, seed=0)
    real = 1e6 + 1e3 * waves[:2]
    forecasts = predict(model, [real[0, :238], real[1, 200:238]], horizon=18)
    # Forecasts that are one step late would be off by 330.
    assert np.abs(forecasts - real[:, 238:]).mean(axis=1).max() < 150
