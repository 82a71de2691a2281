// The table of classic-control environments. Their spaces, limits and pictures come from Gymnasium, by id.
#include "envs/acrobot.hpp"
#include "envs/cartpole.hpp"
#include "envs/mountain_car.hpp"
#include "envs/pendulum.hpp"

namespace rlfast {
namespace {

template <class Env>
std::shared_ptr<Dynamics> make(const Keywords& keywords) {
  return std::make_shared<Physics<Env>>(keywords);
}

const std::map<std::string, std::shared_ptr<Dynamics> (*)(const Keywords&)> kEnvironments = {
    {"Acrobot-v1", make<Acrobot>},         {"CartPole-v1", make<CartPole>},
    {"MountainCar-v0", make<MountainCar>}, {"MountainCarContinuous-v0", make<MountainCarContinuous>},
    {"Pendulum-v1", make<Pendulum>},
};

}  // namespace

std::vector<std::string> classic_control_ids() {
  std::vector<std::string> ids;
  for (const auto& entry : kEnvironments) ids.push_back(entry.first);
  return ids;
}

std::shared_ptr<Dynamics> make_classic_control(const std::string& id, const Keywords& keywords) {
  return kEnvironments.at(id)(keywords);
}

}  // namespace rlfast
