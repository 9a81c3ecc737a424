package kafka

// TagAcceptLoss is a tagged field of ours in an unclean ElectLeaders request. It also lets a leader give up
// damage that no replica can mend. Its number is above those that brokers use among themselves.
const TagAcceptLoss uint32 = 11_000
