#pragma once

#include <halfstep/tensor/error.hpp>

#include <memory>
#include <utility>

namespace halfstep::detail {

/// An optimizer's or a scaler's state, as seen from an object that refers to it and may outlive it.
template <class State>
class Borrowed {
 public:
  Borrowed(const std::shared_ptr<State>& state, const char* what) : state_(state), what_(what) {}

  std::shared_ptr<State> lock(const char* user) const {
    std::shared_ptr<State> state = state_.lock();
    require(state != nullptr, user, ": its ", what_, " has been destroyed, but must live as long as it is used");
    return state;
  }

 private:
  std::weak_ptr<State> state_;
  const char* what_;
};

/// Its owner. What has borrowed the state follows it when it is moved, and sees whatever is assigned to it.
template <class State>
class Owned {
 public:
  Owned(std::shared_ptr<State> state, const char* what) : state_(std::move(state)), what_(what) {}
  Owned(Owned&&) noexcept = default;

  Owned& operator=(Owned&& other) noexcept {
    if (this == &other) return *this;
    std::shared_ptr<State> taken = std::move(other.state_);
    if (state_ && taken) {
      *state_ = std::move(*taken);
    } else {
      state_ = std::move(taken);
    }
    return *this;
  }

  State& operator*() const {
    require(state_ != nullptr, "this ", what_, " has been moved from");
    return *state_;
  }
  State* operator->() const { return &**this; }

  Borrowed<State> borrow() const { return {state_, what_}; }

 private:
  std::shared_ptr<State> state_;
  const char* what_;
};

}  // namespace halfstep::detail
